"""Shares of work nest, add up to the whole, and never go back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leastwise.core.batches import Batches
from leastwise.core.progress import Progress, stage, steps
from leastwise.core.work import checkpoint, parallel

PLANS = st.recursive(
    st.just([]),
    lambda inner: st.lists(
        st.tuples(st.sampled_from(["stage", "steps", "break", "threads"]), st.floats(0, 1), inner),
        max_size=3,
    ),
    max_leaves=8,
)


def test_a_share_is_of_what_is_left():
    progress, seen = Progress(), []
    with progress.tracking():
        with stage("First", 0.2):
            pass
        with stage("Second", 0.5):
            seen += [(progress.stage, round(progress.done, 9)) for _ in steps("ab")]
        list(Batches.held("ab"))
        assert 0.6 < progress.done < 1
    assert seen == [("Second", 0.2), ("Second", 0.4)]


def test_work_that_only_has_checkpoints_is_seen_to_move():
    progress, seen = Progress(), []
    with progress.tracking():
        for count in (10, 100, 10_000):
            for _ in range(count):
                checkpoint()
            seen.append(progress.done)
    assert 0.03 < seen[0] < seen[1] - 0.1 < seen[2] - 0.2 < 0.3


@given(PLANS)
def test_any_nesting_rises_to_the_whole(plan):
    progress = Progress()

    def follow(plan):
        for kind, share, inner in plan:
            before = progress.done
            if kind == "stage":
                with stage("A stage", share):
                    follow(inner)
            elif kind == "threads":
                parallel(follow, [inner] * 2, share)
            else:
                for _ in steps(range(2), share):
                    follow(inner)
                    if kind == "break":
                        break
            assert before <= progress.done <= 1

    with progress.tracking():
        follow(plan)
    assert progress.done == pytest.approx(1)
