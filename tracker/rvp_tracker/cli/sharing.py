"""`quota`, `reserve`, and the commands of `node` that steer work."""

from pathlib import Path
from typing import Annotated

import typer

from rvp_cli.output import JsonFlag, print_json, print_table, say
from rvp_protocol.errors import BadInput
from rvp_protocol.ids import short
from rvp_protocol.units import counted, format_size
from rvp_tracker.cli.options import DEFAULT_DIR, Dir, hint
from rvp_tracker.cli.vetting import node
from rvp_tracker.core.sharing import events
from rvp_tracker.services import sharing
from rvp_tracker.services.applying import apply

Name = Annotated[str | None, typer.Option(metavar="NAME")]
Organisation = Annotated[str | None, typer.Option("--org", metavar="NAME")]
NodeId = Annotated[str, typer.Argument(metavar="NODE", help="Its id, or the start of it.")]
ReservationName = Annotated[str, typer.Argument(metavar="NAME", help="Tenants who wait for it read it.")]
Remove = Annotated[bool, typer.Option("--remove", help="Take them off.")]

quota = typer.Typer(
    help="Set the weights and limits of organisations, teams and projects.", no_args_is_help=True
)
reserve = typer.Typer(
    help="Keep nodes for one team or project, or for nobody, for a time.", no_args_is_help=True
)


@quota.command("set")
def set_quota(
    organisation: Organisation = None,
    team: Name = None,
    project: Name = None,
    weight: Annotated[
        str | None, typer.Option(metavar="N", help="Its share of busy nodes. Default: 1.")
    ] = None,
    cpus: Annotated[
        str | None, typer.Option(metavar="N", help="The most that its tasks hold at once.")
    ] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="The same for memory.")] = None,
    gpus: Annotated[str | None, typer.Option(metavar="N", help="The same for GPUs.")] = None,
    tasks: Annotated[str | None, typer.Option(metavar="N", help="The most tasks that run at once.")] = None,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Change those that are given. `none` removes one. Running tasks go on."""
    who = sharing.who(organisation, team, project)
    changes = sharing.quota_changes(weight=weight, cpus=cpus, memory=memory, gpus=gpus, tasks=tasks)
    if not (who and changes):
        raise BadInput("Say whose, and what, as in `quota set --team acme/ml --weight 2 --gpus 8`.")
    name = apply(directory, events.SetQuota(who, changes), str)
    say(f"Set for {name}. See `{hint('quota list', directory)}`.")


def _amounts(by_field: dict[str, int]) -> dict[str, float | None]:
    millicpus = by_field.get("millicpus")
    cpus = None if millicpus is None else millicpus / 1000
    return {"cpus": cpus, "memory": by_field.get("memory_bytes")} | {
        each: by_field.get(each) for each in ("gpus", "tasks")
    }


def _cells(each: events.Standing) -> list[object]:
    def shown(name: str, value: float) -> str:
        return format_size(value) if name == "memory" else f"{value:.15g}"

    limits = _amounts(each.limits)
    amounts = [
        shown(name, held or 0) + ("" if (most := limits[name]) is None else f" of {shown(name, most)}")
        for name, held in _amounts(each.held).items()
    ]
    return [
        each.level,
        each.name,
        "-" if each.weight is None else f"{each.weight:.15g}",
        f"{each.use:.1%}",
        *amounts,
    ]


@quota.command("list")
def list_quotas(directory: Dir = DEFAULT_DIR, json: JsonFlag = False) -> None:
    """List each one's weight, its share of recent use, and what it holds of its limits."""
    found = apply(directory, events.ListQuotas(), list[events.Standing])
    if json:
        rows = [
            {"level": each.level, "name": each.name, "weight": each.weight, "use": round(each.use, 6)}
            | {"limits": _amounts(each.limits), "held": _amounts(each.held)}
            for each in found
        ]
        print_json({"quotas": rows, "next": None})
    elif found:
        print_table(("LEVEL", "NAME", "WEIGHT", "USE", "CPUS", "MEMORY", "GPUS", "TASKS"), map(_cells, found))
    else:
        say("No project has run a job, and no quota is set.")


@reserve.command("add")
def add_reservation(
    name: ReservationName,
    lasts: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long it lasts.")],
    start: Annotated[
        str, typer.Option(metavar="TIME", help="2030-05-01T09:00Z, a local time, or +2h.")
    ] = "now",
    organisation: Organisation = None,
    team: Name = None,
    project: Name = None,
    maintenance: Annotated[bool, typer.Option("--maintenance", help="Nobody may use the nodes.")] = False,
    nodes: Annotated[list[str] | None, typer.Option("--node", metavar="NODE", help="This node.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="K=V", help="The nodes with this label.")] = None,
    count: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="So many nodes, the least busy.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="All of the region's present nodes.")] = False,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """No other task starts on the nodes unless its timeout ends before the window."""
    who = sharing.who(organisation, team, project)
    if bool(who) == maintenance:
        raise BadInput("Say whom it is for, with one of --org, --team, --project and --maintenance.")
    if bool(nodes or label or count) == everything:
        raise BadInput("Say which nodes, either with --node, --label and --count, or with --all.")
    event = events.Reserve(
        sharing.checked_name(name, "a reservation's name"),
        who,
        sharing.start_of(start),
        sharing.length_of(lasts),
        tuple(nodes or ()),
        sharing.labels(label or []),
        count,
    )
    reserved, in_the_way = apply(directory, event, tuple[list[str], int])
    say(f"Reserved {counted(len(reserved), 'node')}. See `{hint('reserve list', directory)}`.")
    if in_the_way:
        say(f"{counted(in_the_way, 'task')} of others had begun, and may run on into the window.")


@reserve.command("list")
def list_reservations(directory: Dir = DEFAULT_DIR, json: JsonFlag = False) -> None:
    """List the reservations that have not ended."""
    found = sharing.reservations(directory)
    if json:
        print_json({"reservations": found, "next": None})
    elif found:
        rows = (
            (each.name, each.holder or "maintenance", each.starts, each.ends, _some(each.nodes))
            for each in found
        )
        print_table(("NAME", "FOR", "STARTS", "ENDS", "NODES"), rows)
    else:
        say("There are no reservations.")


def _some(nodes: tuple[str, ...]) -> str:
    return ", ".join(map(short, nodes[:3])) + (f" and {len(nodes) - 3:,} more" if nodes[3:] else "")


@reserve.command("remove")
def remove_reservation(name: ReservationName, directory: Dir = DEFAULT_DIR) -> None:
    """End a reservation now."""
    say(f"Removed it, and freed {counted(apply(directory, events.Unreserve(name), int), 'node')}.")


def _set_drain(directory: Path, name: str, reason: str | None) -> tuple[str, int]:
    return apply(directory, events.SetDrain(name, reason), tuple[str, int])


@node.command()
def drain(
    name: NodeId,
    reason: Annotated[str, typer.Option(help="Tenants read it.")] = "",
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Give a node no more work. Its running tasks finish, and it keeps its data."""
    found, running = _set_drain(directory, name, sharing.checked_reason(reason))
    left = (
        f"It still runs {counted(running, 'task')}: ask again to see when it is idle."
        if running
        else "It is idle."
    )
    say(f"Node {short(found)} gets no more work. {left}")


@node.command()
def undrain(name: NodeId, directory: Dir = DEFAULT_DIR) -> None:
    """Give a drained node work again."""
    say(f"Node {short(_set_drain(directory, name, None)[0])} gets work again.")


@node.command()
def label(
    name: NodeId,
    labels: Annotated[list[str], typer.Argument(metavar="K=V...", help="With --remove, only their names.")],
    remove: Remove = False,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Give a node labels, which jobs can ask for. `site` and `rack` also keep gangs together."""
    changes: dict[str, str | None] = dict.fromkeys(labels) if remove else {**sharing.labels(labels)}
    say(f"Changed the labels of node {short(apply(directory, events.SetLabels(name, changes), str))}.")


@node.command()
def taint(
    name: NodeId,
    taints: Annotated[list[str], typer.Argument(metavar="TAINT...", help="Such as gpu or team=ml.")],
    remove: Remove = False,
    directory: Dir = DEFAULT_DIR,
) -> None:
    """Keep a node for the jobs that list all of its taints in `tolerations`."""
    changes = dict.fromkeys(map(sharing.checked_taint, taints), not remove)
    say(f"Changed the taints of node {short(apply(directory, events.SetTaints(name, changes), str))}.")


def add_commands(app: typer.Typer) -> None:
    app.add_typer(quota, name="quota")
    app.add_typer(reserve, name="reserve")
