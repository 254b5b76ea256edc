"""How assays are paired with inputs, judged and learned from."""
