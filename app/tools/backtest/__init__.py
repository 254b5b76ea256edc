"""A walk through a table in time order, with the live engine and with assays late."""
