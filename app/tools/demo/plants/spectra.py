"""A spectrometer over a belt of magnesite ore."""

from pathlib import Path

import numpy as np

from app.parts.spectra.model_file import save_model
from app.tools.demo.simulation import Post, Simulation
from app.tools.simulator import ore
from app.tools.simulator.noise import Noise
from models.spectra.examples import Examples
from models.spectra.training import train

SEED = 0
_TRAINING_ROCKS = 240
_SAMPLE_EVERY_S = 3
_LAB_BEHIND = 2  # samples

_SECTIONS = """
[spectra.ore]
model = "magnesite.npz"
unit = "%"
stale_after = "30s"
retrain_every = 40
"""


def simulation(folder: Path, origin: float) -> Simulation:
    random = np.random.default_rng(SEED)
    rocks = ore.rocks(random, _TRAINING_ROCKS)
    labels = np.digitize(rocks.assay, ore.GRADE_EDGES)
    examples = Examples(
        ore.WAVELENGTHS, ore.scan(random, rocks), labels, np.arange(len(labels)), ore.GRADES, True
    )
    save_model(folder / "magnesite.npz", train(examples, edges=np.array(ore.GRADE_EDGES)).model)
    at_the_lab: list[dict[str, object]] = []

    def on_sample(post: Post, seconds: float) -> None:
        number = int((origin + seconds) // _SAMPLE_EVERY_S)
        random = np.random.default_rng([SEED, number])
        seam = Noise(SEED).drift("gangue", np.array([seconds]), 40.0)
        rock = ore.rocks(random, 1, 0.23 + 0.22 * np.tanh(seam + random.normal(0, 0.2)))
        sample_id = f"belt-{number % 10**6:06}"
        values = ore.scan(random, rock)[0].round(5).tolist()
        post("/spectra/ore", {"sample_id": sample_id, "values": values})
        at_the_lab.append({"sample_id": sample_id, "value": round(float(rock.assay[0]), 2)})
        if len(at_the_lab) > _LAB_BEHIND:
            post("/spectra/ore/results", at_the_lab.pop(0))

    return Simulation(
        title="Simulated magnesite ore under a spectrometer",
        description=f"A rock is scanned every {_SAMPLE_EVERY_S} s and given one of six grades."
        " The lab's MgO assays follow, score the predictions and retrain the model.",
        sections=_SECTIONS,
        assay_every=_SAMPLE_EVERY_S,
        lab_delay=0,
        past_assays=0,
        on_sample=on_sample,
    )
