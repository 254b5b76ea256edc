"""A module for each value of `gradecast demo --plant`. Each has a `simulation(folder, origin)`."""
