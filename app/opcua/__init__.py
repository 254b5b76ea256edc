"""OPC UA: the server that a DCS reads tags from, and the client that reads process values.

Each limit here says what it trades off. Its exact value is a round number, not a measured optimum.
"""

import logging

# asyncua logs every request, and a traceback for every lost link. We log what people can act on.
logging.getLogger("asyncua").setLevel(logging.CRITICAL)
