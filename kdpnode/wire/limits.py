"""Values that every peer must share. Changing one changes the protocol."""

PROTOCOL_VERSION = 2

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
SPARE_FORWARDERS = 2  # That a forwarder names.
MAX_GROUP = 256  # Noise points in one request under `paper`.

REGION_LEVEL = 7  # Of the grid: about 300 km.
KEEPERS = 3  # For each provider and region.
MAX_LAYERS = 64  # That one region's keepers keep of one provider.
MAX_AREAS = 48  # In a member's subscription.
MAX_OWN_LAYERS = 8  # Of those, the ones that the member has added for itself.
MAX_WANTED = 8192  # Squares of one layer in one region.
MAX_OFFERED = 48  # Manifests in one offer. Few enough not to delay a ping on a slow link.
MAX_KNOWN = 32_768
MAX_TROUBLES = 64
MAX_ACCUSATIONS = 64
FINGERPRINT_BYTES = 8
MAX_PARTS = 400  # Of one tile.
MAX_PART_BYTES = 8 << 20
MAX_CHUNK_BYTES = 128 << 10
MAX_SPANS = 32  # In one chunk.

# Under `paper`, a question's radius is rounded up to this scale.
RADIUS_SCALE_M = (500, 1000, 2000, 5000, 10_000, 20_000, 50_000)
NEAREST_SCALE = (1, 3, 10, 30, 100)
MAX_REPLY_FRAME_BYTES = 16 << 20  # Only a reply may be this long.
