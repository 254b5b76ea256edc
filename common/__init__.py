"""The little that `camera`, `models` and `app` all need. It imports none of them."""
