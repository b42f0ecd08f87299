"""Stops that all ranks agree on, and that wait for an optimizer update."""

from __future__ import annotations

import logging

from ignite.engine import Engine, Events

from .collective import ask_all_ranks, gather, hosts_run_ahead
from .events import at_epoch_end, on_step_end, total_steps
from .run_state import Stop, run_state

logger = logging.getLogger(__name__)


def request_stop(engine: Engine, reason: str, finished: bool = True, signal: int | None = None) -> None:
    """Ask, on any one rank, for the run to end. Without ``agree_on_stops`` this is ``engine.terminate()``."""
    run = run_state(engine)
    if not engine.has_event_handler(_attach_last, Events.STARTED):
        engine.terminate()
    if not run.is_complete and (run.stop is None or (finished and not run.stop.finished)):
        run.stop = Stop(reason, finished, signal)


def agree_on_stops(engine: Engine) -> None:
    """Make the engine honour ``request_stop``, and treat a handler's ``engine.terminate()`` as such a request.

    One rank that terminates alone leaves the others waiting in a collective until it times out.
    """
    if not engine.has_event_handler(_attach_last, Events.STARTED):
        engine.add_event_handler(Events.STARTED, _attach_last)


def _attach_last(engine: Engine) -> None:
    # Ignite has no priorities, so attaching once the run has started is the only way to come after every handler.
    run_state(engine).is_complete, run_state(engine).stop = False, None
    if not engine.has_event_handler(_settle, Events.EPOCH_COMPLETED):
        for event in (Events.ITERATION_STARTED, Events.ITERATION_COMPLETED, Events.EPOCH_COMPLETED):
            engine.add_event_handler(event, _turn_terminate_into_request)
        on_step_end(engine, _settle)


def _turn_terminate_into_request(engine: Engine) -> None:
    if engine.should_terminate is True:
        engine.should_terminate = False
        request_stop(engine, "a handler called terminate()")


def _settle(engine: Engine) -> None:
    run = run_state(engine)
    if run.publish_scores:
        run.publish_scores()
    if engine.state.iteration == total_steps(engine):
        if run.stop_question:
            run.stop_question()
        run.stop_question = None
        run.is_complete, run.stop = True, None
    elif not run.mid_accumulation and _is_wanted(engine):
        # A final stop outranks a pause, or the resumed run would train past it.
        run.stop = max((stop for stop in gather(run.stop) if stop), key=lambda stop: stop.finished)
        logger.info("Stopping at step %d: %s.", engine.state.iteration, run.stop.reason)
        engine.terminate()


def _is_wanted(engine: Engine) -> bool:
    """By any rank. On GPUs the answer is read an update later, unless the ranks have just met in any case."""
    run, earlier = run_state(engine), run_state(engine).stop_question
    run.stop_question = None
    if earlier and earlier():
        return True
    question = ask_all_ranks(run.stop is not None)
    have_met = at_epoch_end(engine) or run.evaluated_step == engine.state.iteration
    if hosts_run_ahead() and not have_met:
        run.stop_question = question
        return False
    return question()
