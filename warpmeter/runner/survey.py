"""Describing a run before it measures: what was asked for, and the machine as it is found."""

import sys
from datetime import UTC, datetime
from pathlib import Path

from warpmeter.errors import InputError
from warpmeter.hardware import machine
from warpmeter.hardware.cpu import describe_cpu
from warpmeter.hardware.devices import Gpu
from warpmeter.hardware.probe import Driver, NoGpu
from warpmeter.record import Run
from warpmeter.record.model import SUSTAIN
from warpmeter.reports.specs.user_csv import read_user_datasheets
from warpmeter.runner.choices import RunOptions, families
from warpmeter.runner.plan import RunPlan
from warpmeter.runner.process import timeout_s


def _recorded_families(options: RunOptions) -> tuple[str, ...]:
    """List the suite's families that a run measures, or else the user's paths."""
    names = [path.resolve().name + test for path, test in options.chosen] or list(families(options.only))
    if options.sustain_s:
        names.append(SUSTAIN)
    return tuple(names)


def _check_acceptance_options(options: RunOptions, gpus: list[Gpu]) -> None:
    """Refuse a --waive that names no check, and an --expect that names no one model."""
    if options.expect is None and not options.waive:
        return
    from warpmeter.reports.analysis import verdict  # which is slow to import

    verdict.check_waivers(options.waive, [*families(), SUSTAIN])
    if options.expect is not None:
        verdict.refuse_ambiguous(options.expect, gpus)


def _find_gpus(options: RunOptions) -> tuple[Driver, list[Gpu]]:
    """The driver, and the GPUs that are asked for. Raises `NoGpu`."""
    driver = machine.usable_driver(suite=not options.chosen or bool(options.sustain_s))
    wanted = options.gpus_among([Gpu(**gpu) for gpu in driver.gpus])
    return driver, [machine.with_board(gpu, serial=bool(options.expect)) for gpu in wanted]


def survey(options: RunOptions) -> RunPlan:
    """Refuse what cannot be done, look at the machine, and give the plan of the run."""
    started = datetime.now(UTC)
    timeout_s()  # a wrong one is refused before any work
    recorded_families = _recorded_families(options)
    sheets = read_user_datasheets(options.sheet) if options.sheet else ()
    if options.require_gpu and not options.wants_gpu:
        raise InputError("--device cpu leaves out the GPU that is required; add --device 0")
    cpu = describe_cpu()
    commit = machine.git_commit(options.chosen[0].folder if options.chosen else Path())
    driver = None
    gpus: list[Gpu] = []
    notes = []
    no_gpu = ""
    if options.wants_gpu:
        try:
            driver, gpus = _find_gpus(options)
        except NoGpu as reason:
            if options.require_gpu or not options.wants_cpu:
                raise InputError(f"no usable GPU: {reason}") from None
            no_gpu = str(reason)
            notes.append(f"No GPU was measured: {reason}.")
    _check_acceptance_options(options, gpus)
    devices = [gpu.device for gpu in gpus]
    if options.wants_cpu:
        devices.append("cpu")
    if machine.on_battery():
        notes.append("This machine is on its battery, which usually lowers its clocks.")
    warnings = machine.others_at_work(cpu if options.wants_cpu else None, gpus)
    for warning in warnings.values():
        print(warning, file=sys.stderr)
    run = Run(
        started=started.isoformat(),
        cpu=cpu,
        gpus=tuple(gpus),
        system=machine.system(),
        versions=machine.versions(driver),
        commit=commit,
        label=options.label,
        command=options.command,
        mode=options.mode,
        devices=tuple(devices),
        families=recorded_families,
        whole_suite=not options.chosen and families(options.only) == families(),
        keyword=options.keyword,
        sheets=sheets,
        expect=options.expect or "",
        waived=tuple(options.waive),
        no_gpu=no_gpu,
        notes=(*notes, *warnings.values()),
    )
    return RunPlan(run, options, shared=list(warnings))
