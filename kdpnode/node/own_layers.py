"""`kdp atlas add` and `remove`: change a device's own layers, and say what others will see."""

from kdpnode.atlas.device.areas import OwnLayer
from kdpnode.errors import BadInput
from kdpnode.identity.charter import Charter
from kdpnode.identity.layers import check_selection, default_layer
from kdpnode.schema import LayerChange, LayerRequest
from kdpnode.wire.limits import MAX_OWN_LAYERS


def added(
    layers: tuple[OwnLayer, ...], request: LayerRequest, charter: Charter
) -> tuple[tuple[OwnLayer, ...], LayerChange]:
    new = _layer_for(request, charter)
    if new in layers:
        return layers, LayerChange(False, "This device has that layer already.")
    same = (layer for layer in charter.layers() if layer.key == (new.provider, new.selection))
    if new.near is None and any(layer.within_m >= new.within_m for layer in same):
        return layers, LayerChange(False, "The charter gives every device that layer already.")
    others = tuple(layer for layer in layers if _name(layer) != _name(new))
    if len(others) >= MAX_OWN_LAYERS:
        raise BadInput(f"a device may add at most {MAX_OWN_LAYERS} layers; remove one first")
    what = "this selection" if new.selection else "this layer"
    where = ", and that place to within a few kilometres" if new.near else ""
    notice = (
        f"Added. Your cohort's head sees that this device wants {what}{where}. "
        "The keepers and the provider see it wanted by the whole cohort. Nobody sees your queries."
    )
    return (*others, new), LayerChange(True, notice)


def removed(
    layers: tuple[OwnLayer, ...], request: LayerRequest, charter: Charter
) -> tuple[tuple[OwnLayer, ...], LayerChange]:
    # A layer outlives its provider's place in the charter, and can still be removed.
    provider = request.provider or charter.provider(None).name
    name = provider, tuple(sorted(request.selection.items())), request.near
    others = tuple(layer for layer in layers if _name(layer) != name)
    if others == layers:
        raise BadInput(
            "this device has added no such layer. Give the pairs, provider and place as they were "
            "added (see: kdp atlas). The charter's layers change with: kdp network stand"
        )
    return others, LayerChange(
        True, "Removed. Your cohort's head sees that it is no longer wanted."
    )


def _layer_for(request: LayerRequest, charter: Charter) -> OwnLayer:
    spec, selection = charter.provider(request.provider), tuple(sorted(request.selection.items()))
    check_selection(selection)
    if selection and spec.kind == "point":
        raise BadInput(f"provider {spec.name} is a point service, whose layer takes no pairs")
    within_m = request.within_m or default_layer(spec).within_m
    return OwnLayer(spec.name, selection, within_m, request.near)


def _name(layer: OwnLayer) -> object:
    return layer.provider, layer.selection, layer.near
