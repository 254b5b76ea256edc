"""Input means by period, and the cleaned, lagged and selected columns that members see."""
