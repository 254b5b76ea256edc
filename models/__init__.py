"""Numbers to estimates. No I/O and no clock: time is an argument.

`sensor` is the way in. Each package imports only those after it:
reporting, learning, blending, members, inputs, physics.

A tuned number whose comment names no source was set by trial, on simulated plants and on the
first 500 rows of each real series. Its comment says what it trades off.
"""
