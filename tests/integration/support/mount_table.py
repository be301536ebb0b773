"""Finding the mounts that jobs have made."""

from pathlib import Path


def mounted_below(directory, seen_by="self"):
    table = Path(f"/proc/{seen_by}/mounts").read_text().splitlines()
    return [line.split()[1] for line in table
            if " fuse.sstage " in line and f" {directory}/" in line]


def mounted_on(cluster, node, job=None):
    """Each node has a mount table of its own."""
    points = mounted_below("", cluster.daemons[node.name].pid)
    return [point for point in points
            if "/stage/jobs/" in point and (not job or f"/jobs/{job.id}." in point)]
