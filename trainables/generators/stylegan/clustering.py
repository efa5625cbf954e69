"""Clusters inside each class, by k-means on a ViT's features, and a t-SNE picture of them."""

import io

import matplotlib
import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from torch.nn import functional as F

from trainables.examples import Examples
from trainables.features import Features
from trainables.generators.stylegan.conditions import CLUSTERS
from trainables.generators.stylegan.settings import Clustering
from trainables.weights import serialise

MOST_POINTS, PERPLEXITY, ACROSS = 3000, 30, 3


def cluster(settings: Clustering, train: Examples, device: torch.device) -> dict[str, bytes]:
    assert train.labels is not None
    features = F.normalize(Features(settings.vit, "vit", device).of(train)).cpu().numpy()
    members, centroids, owners = np.zeros(len(train), np.int64), [], list[int]()
    for position, name in enumerate(np.unique(train.labels)):
        own = train.labels == name
        wanted = settings.clusters if isinstance(settings.clusters, int) else settings.clusters.get(name, 1)
        count = min(wanted, len(np.unique(features[own], axis=0)))
        found = KMeans(count, n_init=10, random_state=settings.seed).fit(features[own])
        members[own] = len(owners) + found.labels_
        centroids.append(found.cluster_centers_)
        owners += [position] * count
    tables = {"centroids": np.concatenate(centroids), "owners": np.array(owners), "members": members}
    return {
        CLUSTERS: serialise({name: torch.from_numpy(table) for name, table in tables.items()}),
        "clusters.png": _picture(features, train.labels, members, settings.seed),
    }


def _picture(features: np.ndarray, labels: np.ndarray, members: np.ndarray, seed: int) -> bytes:
    """One map of all images, and a panel for each class in which its clusters have colours."""
    shown = np.random.default_rng(seed).permutation(len(features))[:MOST_POINTS]
    x, y = TSNE(perplexity=min(PERPLEXITY, len(shown) / 4), random_state=seed).fit_transform(features[shown]).T
    classes = np.unique(labels)
    rows, columns = -(-len(classes) // ACROSS), min(ACROSS, len(classes))
    figure = Figure(figsize=(9, rows * min(4.5, 9 / columns)), layout="constrained")
    for position, name in enumerate(classes, 1):
        own, first = labels[shown] == name, members[labels == name].min()
        axes = figure.add_subplot(rows, columns, position, xticks=[], yticks=[])
        axes.scatter(x[~own], y[~own], s=6, color="#e4e7eb")
        axes.scatter(x[own], y[own], s=10, color=matplotlib.colormaps["tab10"]((members[shown][own] - first) % 10))
        sizes = np.bincount(members[labels == name] - first)
        axes.set_title(f"{name}: {sizes.sum()} images in {len(sizes)} clusters", parse_math=False, fontsize=10)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return buffer.getvalue()
