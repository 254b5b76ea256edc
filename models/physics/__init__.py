"""The equations of flotation, the flash furnace and magnetic separation."""
