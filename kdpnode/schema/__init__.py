"""The JSON shapes of the local API, shared by the node, the server and the client."""

from kdpnode.schema.atlas import *  # noqa: F403
from kdpnode.schema.bodies import *  # noqa: F403
from kdpnode.schema.queries import *  # noqa: F403
from kdpnode.schema.status import *  # noqa: F403
