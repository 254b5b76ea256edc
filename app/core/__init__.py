"""Tags, periods, times, errors and files: what every layer of the service uses."""
