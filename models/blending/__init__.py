"""How the members' numbers are corrected, weighted and given an interval."""
