"""What a plant file defines: its tags, and what each soft sensor is made of."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from app.config.cameras import froth_inputs
from app.config.plant import Plant
from app.config.recoveries import recovery_target
from app.config.sensors import SensorConfig
from app.core.errors import InputError, nearest
from app.core.tags import Tag, quality_tag
from app.parts.alarms.definitions import alarm_tags
from app.parts.cameras.tags import camera_tags, feature_tags
from app.parts.separators.tags import separator_tags
from app.parts.smelter import smelter_tags
from app.parts.spectra.tags import spectra_tags
from models.spec import FlotationConstants, SensorSpec, SpecError

HEARTBEAT = Tag(
    "heartbeat", "service", "Counts up each second while the service works", "", (0, 32767), "int"
)
STORING = Tag("service.storing", "service", "1 while the database takes writes", data_type="bool")
SIMULATED = Tag("service.simulated", "service", "1 if every value is simulated", data_type="bool")


def weight_tag(sensor: str, member: str) -> str:
    return f"{sensor}.weight_{member.replace('-', '_')}"


@dataclass(frozen=True)
class SensorPlan:
    spec: SensorSpec
    columns: list[Tag]
    answers_for: list[str]  # the tags whose assays get their status from this sensor
    ramp: float


class Catalogue:
    """Raises InputError where a section names something that the plant file does not define."""

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self.tags: dict[str, Tag] = {}
        self._features: dict[str, list[str]] = {}
        self._add(HEARTBEAT, STORING, SIMULATED)
        for name, camera in plant.cameras.items():
            self._features[name] = [tag.name for tag in feature_tags(name, camera)]
            self._add(*camera_tags(name, camera))
            for key, tag in camera.input_tags.items():
                if tag not in plant.inputs:
                    problem = f"there is no input {tag!r}{nearest(tag, plant.inputs)}"
                    raise InputError(f"cameras.{name}.{key}: {problem}")
        for name, value in plant.inputs.items():
            self._add(Tag(name, "input", "Process value", value.unit, value.range))
        for name, assay in plant.lab.items():
            self._add(Tag(name, "lab", "Latest assay", assay.unit, assay.range))
        self.measured = {name for name, tag in self.tags.items() if tag.kind in ("camera", "input")}
        self.specs = {name: self._spec(name, sensor) for name, sensor in plant.sensors.items()}
        for name, sensor in plant.sensors.items():
            self._add(*_sensor_tags(sensor, self.specs[name]))
        for name in plant.spectra:
            self._add(*spectra_tags(name))
        self._add(*smelter_tags(plant), *separator_tags(plant))
        self._add(*alarm_tags(plant, self.tags))

    @cached_property
    def targets(self) -> dict[str, str]:
        """For each assayed tag that a sensor predicts or computes its target from, the sensor
        that gives its assays their status: the one that needs the fewest other assays."""
        sources = {
            n: spec.derived.sources if spec.derived else () for n, spec in self.specs.items()
        }
        neediest_first = sorted(sources, key=lambda name: -len(sources[name]))
        return {tag: name for name in neediest_first for tag in (name, *sources[name])}

    def plan(self, sensor: str) -> SensorPlan:
        answers_for = [tag for tag, name in self.targets.items() if name == sensor]
        ramp = self._plant.sensors[sensor].ramp
        return SensorPlan(self.specs[sensor], self.columns(sensor), answers_for, ramp)

    def columns(self, sensor: str) -> list[Tag]:
        return [self.tags[name] for name in self.specs[sensor].columns]

    def _add(self, *tags: Tag) -> None:
        self.tags.update((tag.name, tag) for tag in tags)

    def _spec(self, name: str, sensor: SensorConfig) -> SensorSpec:
        assayed, measured = self._plant.assayed.keys(), self.measured

        def named(key: str, value: str | None, known: Collection[str], kind: str) -> list[str]:
            if value is not None and value not in known:
                problem = f"there is no {kind} {value!r}{nearest(value, known)}"
                raise InputError(f"sensors.{name}.{key}: {problem}")
            return [] if value is None else [value]

        used = []
        for camera in sensor.cameras:
            named("cameras", camera, self._features, "camera")
            used += self._features[camera]
        for tag in sensor.inputs:
            used += named("inputs", tag, {*measured, *assayed}, "input, feature or assayed tag")
        used += named("feed", sensor.feed, {*measured, *assayed}, "input or assayed tag")
        used += named("running", sensor.running, self._plant.inputs, "input")
        named("tail", sensor.tail, assayed, "assayed tag")
        for tag in sensor.smelter.furnace().tags if sensor.smelter else ():
            used += named("smelter", tag, {*measured, *assayed}, "input or assayed tag")
        derived = recovery_target(self._plant, name)
        for tag in derived.sources if derived else ():
            named("recovery", tag, assayed - {name}, "assayed tag")
        columns = tuple(tag for tag in dict.fromkeys(used) if tag in measured)
        try:
            spec = SensorSpec(
                tag=name,
                period=self._plant.plant.period,
                columns=columns,
                angles=frozenset(tag for tag in columns if self.tags[tag].is_angle),
                froth=froth_inputs(columns),
                assay_inputs=tuple(tag for tag in dict.fromkeys(used) if tag in assayed),
                range=sensor.range,
                sample_window=sensor.sample_window,
                dead_time=sensor.dead_time,
                running=sensor.running,
                model=sensor.model,
                members=sensor.members,
                weights=sensor.weights,
                assay_overdue=sensor.assay_overdue,
                lab_delay=sensor.lab_delay,
                feed_tag=sensor.feed,
                tail_tag=sensor.tail,
                flotation=FlotationConstants(**sensor.flotation.model_dump()),
                derived=derived,
                options=sensor.member_options,
            )
        except SpecError as error:
            raise InputError(f"sensors.{name}: {error}") from None
        for member in spec.options.keys() - set(spec.preset.members):
            raise InputError(f"sensors.{name}: it has settings for {member}, which is no member")
        return spec


def _sensor_tags(sensor: SensorConfig, spec: SensorSpec) -> list[Tag]:
    name, unit, span = spec.tag, sensor.unit, sensor.range
    either_way = span and (span[0] - span[1], span[1] - span[0])
    return [
        Tag(
            name, "sensor", "Predicted value, with steps ramped: the tag to control on", unit, span
        ),
        Tag(f"{name}.lower", "sensor", "Lower end of the 90% interval", unit, span),
        Tag(f"{name}.upper", "sensor", "Upper end of the 90% interval", unit, span),
        Tag(
            f"{name}.correction", "sensor", "What recent assays add to the model", unit, either_way
        ),
        quality_tag(name, "sensor"),
        Tag(f"{name}.estimate", "sensor", "Predicted value, before the ramp", unit, span),
        Tag(f"{name}.live_share", "sensor", "Share of the weight on live inputs", "", (0, 1)),
        Tag(f"{name}.last_assay", "sensor", "Latest assay", unit, span),
        Tag(f"{name}.assay_age", "sensor", "Time since its sample was taken", "h", (0, 48)),
        *(
            Tag(weight_tag(name, member), "sensor", f"Weight of the member {member}", "", (0, 1))
            for member in spec.preset.members
        ),
    ]
