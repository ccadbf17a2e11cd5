"""Each scorer's formula for one link, written slowly from its paper, in NumPy."""

import numpy as np
from numpy import exp, log, maximum, split, tanh
from numpy.linalg import norm


def numbers(reals):
    return reals[::2] + 1j * reals[1::2]


def quaternions(reals):
    return np.hstack([half.reshape(-1, 2) for half in split(reals, 2)])


def hamilton(p, q):
    return np.array(
        [p[0] * q[0] - p[1:] @ q[1:], *(p[0] * q[1:] + q[0] * p[1:] + np.cross(p[1:], q[1:]))]
    )


def linear(w, name, x):
    return w[f"{name}.weight"] @ x + w.get(f"{name}.bias", 0)


def batch_norm(w, name, x):
    spread = np.sqrt(w[f"{name}.running_var"] + 1e-5)
    return (x - w[f"{name}.running_mean"]) / spread * w[f"{name}.weight"] + w[f"{name}.bias"]


def layer_norm(w, name, x):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]


def clip(x, radius):
    return x / max(1, norm(x) / radius)


def cp(h, r, t, s, w):
    return sum(split(h, 2)[0] * r * split(t, 2)[1])


def simple(h, r, t, s, w):
    (hh, ht), (forward, inverse), (th, tt) = (split(v, 2) for v in (h, r, t))
    return (sum(hh * forward * tt) + sum(th * inverse * ht)) / 2


def hole(h, r, t, s, w):
    return sum(r[k] * h[i] * t[(i + k) % s.dim] for k in range(s.dim) for i in range(s.dim))


def quate(h, r, t, s, w):
    each = zip(*map(quaternions, (h, r, t)), strict=True)
    return sum(hamilton(a, b / norm(b)) @ c for a, b, c in each)


def autosf(h, r, t, s, w):
    h, r, t = (split(v, 4) for v in (h, r, t))
    diagonal = sum(h[i] * r[i] * t[i] for i in range(4))
    return sum(diagonal - h[1] * r[2] * t[3] - h[3] * r[1] * t[1])


def multilineartucker(h, r, t, s, w):
    core = w["weight"].reshape(s.dim // 2, s.dim // 2, -1)
    return np.einsum("ikj,i,j,k", core, split(h, 2)[0], r, split(t, 2)[1])


def tucker(h, r, t, s, w):
    core = w["1.weight"].reshape(s.dim, s.dim, -1)
    return batch_norm(w, "2", np.einsum("ikj,i,j->k", core, batch_norm(w, "0", h), r)) @ t


def rotate(h, r, t, s, w):
    return -norm(numbers(h) * exp(1j * np.angle(numbers(r))) - numbers(t))


def mure(h, r, t, s, w):
    stretch, shift = split(r, 2)
    return -(norm(stretch * h[:-2] + shift - t[:-2]) ** 2) + h[-2] + t[-1]


def transh(h, r, t, s, w):
    normal, shift = split(r, 2)
    onto = np.eye(s.dim) - np.outer(normal, normal) / (normal @ normal)
    return -norm(onto @ h + shift - onto @ t, s.norm)


def transr(h, r, t, s, w):
    shift, matrix = r[: s.relation_dim], r[s.relation_dim :].reshape(s.dim, -1)
    return -(
        norm(clip(h @ matrix, s.radius) + shift - clip(t @ matrix, s.radius), s.norm) ** s.norm
    )


def transd(h, r, t, s, w):
    shift, direction = split(r, 2)
    h, t = (clip(e + direction * (e @ p), s.radius) for e, p in (split(h, 2), split(t, 2)))
    return -(norm(h + shift - t, s.norm) ** s.norm)


def se(h, r, t, s, w):
    a, b = r.reshape(2, s.dim, s.dim)
    return -norm(h @ a - t @ b, s.norm)


def pairre(h, r, t, s, w):
    a, b = split(r, 2)
    return -norm(h / norm(h) * a - t / norm(t) * b, s.norm)


def triplere(h, r, t, s, w):
    a, shift, b = split(r, 3)
    return -norm(h * (a + 1) + shift - t * (b + 1), s.norm)


def toruse(h, r, t, s, w):
    gap = (h + r - t) % 1
    return -s.sharpness * norm(np.minimum(gap, 1 - gap), s.norm)


def boxe(h, r, t, s, w):
    def distance(point, box):
        (base, shape), size = split(box[:-1], 2), box[-1]
        width = (size + 1 if size > 0 else exp(size)) * shape / exp(log(abs(shape)).mean())
        low, high = np.sort(tanh([base - width / 2, base + width / 2]), axis=0)
        gap, width = abs(tanh(point) - (low + high) / 2), high - low
        outside = (width + 1) * gap - width / 2 * (width + 1 - 1 / (width + 1))
        return norm(np.where(gap <= width / 2, gap / (width + 1), outside))

    (head, head_bump), (first, second), (tail, tail_bump) = (split(v, 2) for v in (h, r, t))
    return -s.sharpness * (distance(head + tail_bump, first) + distance(tail + head_bump, second))


def kg2e(h, r, t, s, w):
    (mh, mr, mt), spreads = zip(*(split(v, 2) for v in (h, r, t)), strict=True)
    vh, vr, vt = np.clip(np.add(spreads, 1), 0.05, 5)
    if s.similarity == "likelihood":
        return -sum((mh - mt - mr) ** 2 / (vh + vr + vt) + log(vh + vr + vt) + log(2 * np.pi)) / 2
    return -sum((vh + vt + (mr - mh + mt) ** 2) / vr - 1 + log(vr / (vh + vt))) / 2


def crosse(h, r, t, s, w):
    own, crossing = split(r, 2)
    return tanh(crossing * h + crossing * h * own + w["0"]) @ t


def conve(h, r, t, s, w):
    image = batch_norm(w, "0", np.append(h[:-1], r).reshape(-1, s.columns))
    cells = [(y, x) for y in range(len(image) - 2) for x in range(s.columns - 2)]
    maps = [
        (w["1.weight"][:, 0] * image[y : y + 3, x : x + 3]).sum((1, 2)) + w["1.bias"]
        for y, x in cells
    ]
    features = maximum(0, batch_norm(w, "2", np.array(maps))).ravel()
    return maximum(0, batch_norm(w, "4", linear(w, "3", features))) @ t[:-1] + t[-1]


def ermlpe(h, r, t, s, w):
    x = np.append(h, r)
    for layer in "01":
        x = maximum(0, batch_norm(w, f"{layer}.1", linear(w, f"{layer}.0", x)))
    return x @ t


def transformer(h, r, t, s, w):
    tokens = np.array([h, r]) + w["0.0"]
    for at in (f"1.{n}" for n in range(s.depth)):
        parts = tokens @ w[f"{at}.self_attn.in_proj_weight"].T + w[f"{at}.self_attn.in_proj_bias"]
        heads = []
        for q, k, v in zip(*(split(part, 4, 1) for part in split(parts, 3, 1)), strict=True):
            weights = exp(q @ k.T / np.sqrt(q.shape[1]))
            heads.append(weights / weights.sum(1, keepdims=True) @ v)
        for n, mixed in enumerate(np.hstack(heads)):
            x = layer_norm(
                w, f"{at}.norm1", tokens[n] + linear(w, f"{at}.self_attn.out_proj", mixed)
            )
            x = x + linear(w, f"{at}.linear2", maximum(0, linear(w, f"{at}.linear1", x)))
            tokens[n] = layer_norm(w, f"{at}.norm2", x)
    return linear(w, "2", tokens.sum(0)) @ t


def ermlp(h, r, t, s, w):
    first = np.hstack([w["0.weight"], w["1.weight"]])
    return linear(w, "2", maximum(0, first @ np.concatenate([h, r, t]) + w["0.bias"]))[0]


def convkb(h, r, t, s, w):
    filters = zip(*(w[f"0.{n}"][:, 0] for n in range(4)), strict=True)
    maps = [maximum(0, a * h + b * r + c * t + bias) for a, b, c, bias in filters]
    return linear(w, "1", np.concatenate(maps))[0]


def ntn_parts(r, s):
    """W, A, B, b and u."""
    whole = r[s.slices :].reshape(s.dim + 1, s.slices, s.dim + 1).swapaxes(0, 1)
    return whole[:, :-1, :-1], whole[:, :-1, -1], whole[:, -1, :-1], whole[:, -1, -1], r[: s.slices]


def ntn(h, r, t, s, w):
    tensor, a, b, bias, u = ntn_parts(r, s)
    return u @ tanh(h @ tensor @ t + a @ h + b @ t + bias)


FORMULAS = {
    "complex": lambda h, r, t, s, w: sum(numbers(h) * numbers(r) * numbers(t).conj()).real,
    "distmult": lambda h, r, t, s, w: sum(h * r * t),
    "rescal": lambda h, r, t, s, w: h @ r.reshape(s.dim, s.dim) @ t,
    "distma": lambda h, r, t, s, w: h @ r + r @ t + h @ t,
    "transf": lambda h, r, t, s, w: (h + r) @ t + h @ (t - r),
    "fixed": lambda h, r, t, s, w: sum(t),
    "transe": lambda h, r, t, s, w: -norm(h + r - t, s.norm),
    "um": lambda h, r, t, s, w: -(norm(h - t, s.norm) ** s.norm),
    "proje": lambda h, r, t, s, w: tanh(w["0"] * h + w["1"] * r + w["2"]) @ t + w["3"][0],
    **{
        formula.__name__: formula
        for formula in (
            *(cp, simple, hole, quate, autosf, multilineartucker, tucker, rotate, mure, transh),
            *(transr, transd, se, pairre, triplere, toruse, boxe, kg2e, crosse, conve, ermlpe),
            *(transformer, ermlp, convkb, ntn),
        )
    },
}


def slow_scores(kind, embedding, entity, directed):
    scorer, table = embedding.scorer, embedding.entity_table.astype(float)
    weights = {name: w.detach().double().numpy() for name, w in scorer.weights().items()}
    relation = embedding.relation_table[directed].astype(float)
    return [FORMULAS[kind](table[entity], relation, tail, scorer, weights) for tail in table]
