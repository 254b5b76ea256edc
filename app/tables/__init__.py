"""The one reader and writer of users' tables: CSV in any usual dialect, gzip and Excel.

`reader` has `delimited` or `workbook` turn bytes into `cells`, and makes a `table` of them, whose
columns are read as `numbers` or `times` on request. `assays` and `history` take each tag's values
from a table, and `grid` puts process values on the period grid.
"""
