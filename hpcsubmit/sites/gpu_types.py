"""A site's GPUs: its name for the model that a task asks for, and who made them."""

from hpcsubmit.model.gpus import GpuVendor, is_mig_slice, models_in, vendor_of
from hpcsubmit.model.request import OVERRIDE_KINDS, Placement, Request
from hpcsubmit.sites.limits import nodes_for, queue_for
from hpcsubmit.sites.schema import Site


def site_gpu_types(site: Site) -> list[str]:
    nodes = [node for queue in site.queue for node in queue.nodes]
    of_nodes = [node.gpu_type for node in nodes if node.gpu_type and node.max_typed_gpus != 0]
    return list(dict.fromkeys([*of_nodes, *site.gpu.names.values()]))


def matching_gpu_types(request: Request, site: Site) -> list[str]:
    """Returns the site's names for the model that the request names, the best first."""
    asked = request.gpu_type.value or ""
    offered, models = site_gpu_types(site), models_in(asked)
    names = {name.lower(): name for name in offered} | {key.lower(): name for key, name in site.gpu.names.items()}
    for name in (asked.lower(), *models):
        if name in names:
            return [names[name]]
    # A slice does not stand in for the whole card, nor the other way round.
    if not is_mig_slice(asked):
        if alike := [name for name in offered if set(models_in(name)) & set(models) and not is_mig_slice(name)]:
            return alike
    elif alike := [name for name in offered if name.lower().endswith(asked.lower())]:
        return alike
    # With nothing to compare it with, a type that the user chose for this cluster is taken at its word.
    origin = request.gpu_type.origin
    chosen = origin is not None and origin.kind in (*OVERRIDE_KINDS, "command line")
    plain = asked.replace("_", "").replace(".", "").isalnum() and asked.isascii()
    return [asked] if chosen and plain and not offered else []


def gpu_vendor(placement: Placement, site: Site) -> GpuVendor:
    """Says who made the GPUs that a placed job gets. Where the site does not tell, it is NVIDIA."""
    return known_gpu_vendor(placement, site) or "nvidia"


def known_gpu_vendor(placement: Placement, site: Site) -> GpuVendor | None:
    """Returns the maker that the job's queue states, or else the one that the cards' type or the site names."""
    queue = queue_for(placement, site)
    types = [placement.gpu_type] if placement.gpu_type else [node.gpu_type for node in nodes_for(placement, site)]
    by_type = {vendor_of(name) for name in types if name} - {None}
    stated = queue.gpu_vendor if queue else None
    return stated or (by_type.pop() if len(by_type) == 1 else None) or site.gpu.vendor
