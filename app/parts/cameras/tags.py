"""The tags of a camera."""

from app.config.cameras import CameraConfig
from app.core.tags import Tag, quality_tag


def feature_tags(camera: str, config: CameraConfig) -> list[Tag]:
    """What the camera measures: the tags that a soft sensor may learn from."""
    return [
        Tag(
            f"{camera}.{feature.name}",
            "camera",
            feature.description,
            feature.unit,
            feature.range,
            is_angle=feature.is_angle,
        )
        for feature in config.features
    ]


def camera_tags(camera: str, config: CameraConfig) -> list[Tag]:
    overloaded = Tag(
        f"{camera}.overloaded",
        "camera",
        "The camera is measured less often than it should be",
        data_type="bool",
    )
    return [*feature_tags(camera, config), quality_tag(camera, "camera"), overloaded]
