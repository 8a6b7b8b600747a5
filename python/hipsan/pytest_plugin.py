"""Fails each test during which hipsan finds a bug. Outside `hipsan run` it does nothing.

Each phase of a test gets the test's name as its label, and ends with a wait for the devices. The
runtime, and that of any child process, copies its reports to a *transcript*, which the plug-in
empties after each phase. It lies in the folder of `hipsan run`, which shows whatever is left there.
So the reports survive a kernel that traps and ends the process, although pytest has captured them.
"""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from hipsan import _runtime

_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_START_OF_MESSAGE = re.compile(r"^(?===\d+== [A-Z]+: hipsan: )", re.MULTILINE)
_PREFIX = re.compile(r"^==\d+== ")
_TRANSCRIPT_KEY = "hipsan_transcript"


@dataclass
class _Messages:
    """What the runtime has said during one stretch of the session."""

    errors: str
    warnings: list[str]

    @staticmethod
    def parse(text: str) -> _Messages:
        messages = _START_OF_MESSAGE.split(_COLOR.sub("", text))
        warnings = [it for it in messages if _PREFIX.sub("", it).startswith("WARNING")]
        return _Messages("".join(it for it in messages if it not in warnings), warnings)


class _Transcript:
    def __init__(self, path: Path) -> None:
        self.path = path

    @staticmethod
    def new() -> _Transcript:
        return _Transcript(Path(os.environ["HIPSAN_RUN_DIR"], f"{uuid.uuid4().hex}.transcript"))

    def take(self) -> str:
        # A child that reports meanwhile begins a new file.
        taken = self.path.with_suffix(".taken")
        try:
            self.path.rename(taken)
        except FileNotFoundError:
            return ""
        text = taken.read_bytes().decode(errors="replace")
        taken.unlink()
        return text

    @property
    def kept(self) -> Path:
        """For the reports that pytest has, and will show only at its end. It sorts first."""
        return self.path.with_suffix(".earlier.transcript")


class _Plugin:
    def __init__(self, runtime: _runtime.Runtime, config: pytest.Config) -> None:
        self._runtime = runtime
        self._config = config
        # These are set if this session runs within a test of another.
        self._outer_label = os.environ.get("HIPSAN_LABEL")
        self._outer_transcript = os.environ.get("HIPSAN_TRANSCRIPT")
        self._transcript = _Transcript.new()
        self._is_worker = False
        self._has_shown_all = False
        self._count = runtime.finding_count()
        self._of_phase: _Messages | None = None
        self._outside_tests = ""
        self._warnings: list[str] = []
        runtime.set_transcript(self._transcript.path)
        config.add_cleanup(self._close)

    def _close(self) -> None:
        if self._has_shown_all:
            self._transcript.kept.unlink(missing_ok=True)
        self._runtime.set_label(self._outer_label)
        outer = self._outer_transcript
        self._runtime.set_transcript(Path(outer) if outer and not self._is_worker else None)

    def _take_messages(self) -> _Messages:
        seconds = float(self._config.getini("hipsan_wait"))
        is_idle = self._runtime.settle(seconds)
        before, self._count = self._count, self._runtime.finding_count()
        messages = _Messages.parse(self._transcript.take())
        if self._count > before and not messages.errors:
            messages.errors = f"hipsan: {self._count - before} errors that have no report\n"
        if not is_idle:
            messages.warnings.append(
                f"hipsan: a kernel ran on for over {seconds:g} s after its test (see the option "
                "hipsan_wait), so a finding may be blamed on a later test\n"
            )
        if messages.errors and not self._is_worker:
            with self._transcript.kept.open("a", encoding="utf-8") as kept:
                kept.write(messages.errors)
        return messages

    def _end_stretch_outside_tests(self) -> None:
        messages = self._take_messages()
        self._outside_tests += messages.errors
        self._warnings += messages.warnings

    @contextmanager
    def _phase(self, item: pytest.Item) -> Generator[None, None, None]:
        self._runtime.set_label(item.nodeid)
        try:
            yield
            self._of_phase = self._take_messages()
        finally:
            self._runtime.set_label(None)

    def pytest_configure(self, config: pytest.Config) -> None:
        path = getattr(config, "workerinput", {}).get(_TRANSCRIPT_KEY)
        if path is not None:
            self._end_stretch_outside_tests()
            self._transcript.kept.unlink(missing_ok=True)
            self._transcript, self._is_worker = _Transcript(Path(path)), True
            self._runtime.set_transcript(self._transcript.path)

    def pytest_collection_finish(self) -> None:
        self._end_stretch_outside_tests()

    # These three are the innermost wrappers, so that the wait falls within pytest's capture.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        with self._phase(item):
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        with self._phase(item):
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, None]:
        with self._phase(item):
            yield

    # The outermost, since neither a skip nor an expected failure excuses a finding.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        messages, self._of_phase = self._of_phase, None
        outcome = yield
        if messages is not None:
            self._warnings += messages.warnings
            if messages.errors:
                _fail(outcome.get_result(), messages.errors)

    # pytest-forked names no phase if a test's process has ended early.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "???":
            _fail_with_rest(report, self._transcript)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_TRANSCRIPT_KEY] = str(_Transcript.new().path)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: Any) -> None:
        _fail_with_rest(report, _Transcript(Path(report.node.workerinput[_TRANSCRIPT_KEY])))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        errors, warnings = getattr(node, "workeroutput", {}).get("hipsan", ("", []))
        self._outside_tests += errors
        self._warnings += warnings

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._end_stretch_outside_tests()
        if self._is_worker:
            output = getattr(self._config, "workeroutput", {})
            output["hipsan"] = (self._outside_tests, self._warnings)
        elif self._outside_tests and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._outside_tests:
            terminalreporter.section("hipsan: findings outside the tests", red=True)
            terminalreporter.write(self._outside_tests)
        if self._warnings:
            terminalreporter.section("hipsan: warnings", yellow=True)
            terminalreporter.write("".join(dict.fromkeys(self._warnings)))
        self._has_shown_all = True


def _fail(report: Any, errors: str) -> None:
    """Puts the reports first in the test's output, and takes them out of what pytest captured."""
    text = _PREFIX.sub("", errors)
    has_failed = report.failed or (hasattr(report, "wasxfail") and report.skipped)
    if has_failed and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("hipsan", text)
    else:
        report.longrepr = _as_failure(f"{text}\n{report.longrepr}" if report.failed else text)
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)
    sections = [(name, _without(errors, content)) for name, content in report.sections]
    report.sections = [(name, content) for name, content in sections if content]


def _as_failure(text: str) -> Any:
    """Of a plain string, pytest's short summary would repeat every line in CI and with `-vv`."""
    try:
        pytest.fail(text.rstrip("\n"))
    except pytest.fail.Exception:
        failure: Any = pytest.ExceptionInfo.from_current().getrepr(style="value", chain=False)
    failure.reprcrash.message = text.partition("\n")[0]
    return failure


def _fail_with_rest(report: Any, transcript: _Transcript) -> None:
    """For a test whose process has ended."""
    if text := transcript.take():
        _fail(report, _COLOR.sub("", text))


def _without(errors: str, captured: str) -> str:
    for message in _START_OF_MESSAGE.split(errors):
        captured = captured.replace(message, "")
    return captured


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "hipsan_wait",
        "under `hipsan run`, how many seconds to wait for the kernels that a test leaves running",
        default="60",
    )


# Before any `conftest.py` can launch a kernel.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start(early_config)


# For a `conftest.py` that names this plug-in.
def pytest_configure(config: pytest.Config) -> None:
    _start(config)


def _start(config: pytest.Config) -> None:
    runtime = _runtime.find()
    if runtime is not None and not config.pluginmanager.has_plugin("hipsan-session"):
        config.pluginmanager.register(_Plugin(runtime, config), "hipsan-session")
