"""Values that every peer must share. Changing one changes the protocol."""

PROTOCOL_VERSION = 1

KEY_BYTES = 16  # Ring keys and peer ids.
MAX_FRAME_BYTES = 1 << 20
MAX_NESTING = 32

MAX_COUNT = 1 << 62  # Terms and versions stop here.
MAX_FILTER_PAIRS = 8
MAX_FILTER_BYTES = 512  # All names and values together, in UTF-8.
MAX_MEMBERS = 2048
MAX_LOOKUP_KEYS = 128
MAX_HOPS = 64
MAX_LEASES = 256  # In one message.
SUCCESSORS = 8
MAX_FINGERS = 64
POINTER_CONTACTS = 3
SUCCESSION_CONTACTS = 5  # Every member has the addresses of this many, the head included.
MAX_GROUP = 256  # Noise points in one request under `paper`.
MAX_STANDING = 32

# A question is rounded up to these scales, so that its exact numbers single nobody out.
RADIUS_SCALE_M = (500, 1000, 2000, 5000, 10_000, 20_000, 50_000)
NEAREST_SCALE = (1, 3, 10, 30, 100)

QUESTION_BYTES = 1024  # Every question is padded to this before it is sealed.
REPLY_SIZES = tuple((16 << 10) * 4**n for n in range(6))  # 16 KiB to 16 MiB.
MAX_REPLY_FRAME_BYTES = REPLY_SIZES[-1] + 1024  # Only a reply may be this long.
MAX_RESULTS_BYTES = 64 << 20  # A reply's places, before compression.
