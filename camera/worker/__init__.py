"""The process that keeps one camera connected and measures its freshest frames."""
