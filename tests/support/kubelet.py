"""What a kubelet makes of a pod's arguments and variables, after the rules in Kubernetes' API reference."""

import re


def _expanded(text, env):
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: "$" if found[0] == "$$" else env.get(found[1], found[0]), text)


def container_of(pod, config=None, secret=None):
    """The arguments and the environment. Raises KeyError where the pod would not start."""
    [container] = pod["spec"]["containers"]
    env = dict(config) if "envFrom" in container else {}
    for entry in container.get("env", ()):
        source = entry.get("valueFrom", {})
        if reference := source.get("secretKeyRef"):
            if reference["key"] in (secret or {}) or not reference.get("optional"):
                env[entry["name"]] = (secret or {})[reference["key"]]
        elif field := source.get("fieldRef"):
            section, key = re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", field["fieldPath"]).groups()
            env[entry["name"]] = pod["metadata"].get(section, {}).get(key, "")
        else:
            env[entry["name"]] = _expanded(entry.get("value", ""), env)
    return [_expanded(word, env) for word in container.get("args", ())], env
