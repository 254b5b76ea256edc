from tests.support import wait_for
from tests.support.demo import running_demo
from tests.support.programs.node_opcua import NodeOpcUa


def test_the_demo_sorts_ore_over_rest_and_opc_ua_and_the_lab_checks_it(tmp_path):
    with running_demo(tmp_path, "--plant", "spectra") as demo, NodeOpcUa() as node:
        assert demo.tag("service.simulated")["value"] == 1
        session = node.connect(demo.opcua_url)

        def rest_and_opc_ua_show_one_sample():
            before = demo.get("/spectra/ore")
            read = session.read("ore"), session.read("ore.confidence")
            is_same = demo.get("/spectra/ore")["latest"] == before["latest"]
            return is_same and before["quality"] == "good" and agree(before, *read)

        def agree(station, grade, confidence):
            latest = station["latest"]
            number = station["numbers"][station["classes"].index(latest["class"])]
            is_close = abs((confidence["value"] or 0) - latest["confidence"]) < 1e-6
            return is_close and (grade["value"], grade["type"], grade["status"]) == (
                number,
                "Int32",
                "Good",
            )

        wait_for(rest_and_opc_ua_show_one_sample, 120)
        accuracy = wait_for(lambda: (a := demo.get("/spectra/ore")["accuracy"])["scored"] and a)
        assert accuracy["within_one"] == 1
        assert "refused" not in demo.log
