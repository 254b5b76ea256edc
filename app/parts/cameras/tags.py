"""The tags of a camera."""

from app.config.cameras import CameraConfig
from app.core.tags import Tag, quality_tag


def camera_tags(camera: str, config: CameraConfig) -> list[Tag]:
    features = [
        Tag(
            f"{camera}.{feature.name}",
            "camera",
            feature.description,
            feature.unit,
            feature.range,
            is_angle=feature.is_angle,
            role="feature",
        )
        for feature in config.features
    ]
    overloaded = Tag(
        f"{camera}.overloaded",
        "camera",
        "The camera is measured less often than it should be",
        data_type="bool",
        role="detail",
    )
    return [*features, quality_tag(camera, "camera"), overloaded]
