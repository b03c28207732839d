"""What one node lets its peers cost it. These are local choices; none bears on privacy."""

# A call sends a heartbeat after one quiet round, and closes the link after two. Shorter rounds
# find a frozen peer sooner, and mistake a slow network for one more often.
QUIET_S = 2.0
DIAL_S = 4.0  # For the connection, any splice, and the handshake.
CALL_S = 30.0
IDLE_S = 180.0  # A link that carries nothing for this long is closed.
SWEEP_S = 15.0  # How often links are checked for idleness and expired certificates.

MAX_LINKS = 1024
MAX_LINKS_PER_PEER = 3
MAX_DIALS = 1024
MAX_HANDSHAKES = 256
MAX_HANDSHAKES_PER_HOST = 128  # Many honest peers may share one NAT, or one machine.
MAX_SPLICES = 1024
MAX_SPLICES_PER_PEER = 256

MAX_SERVING = 256  # Requests in flight on one link.
REQUESTS_PER_S = 4000.0  # On one link. A head's link to a keeper carries a whole cohort's.
REQUEST_BURST = 4000.0
CONGESTED_BYTES = 24 << 20  # With this much queued, a refusal goes in place of any reply.
MAX_UNSENT_BYTES = 48 << 20  # A peer that lets this much queue up is dropped.
