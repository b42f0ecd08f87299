from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ignite_cls.data.order import Quota, balanced


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60))
def test_the_balanced_sampler_shows_classes_equally(classes):
    classes = np.array(classes)
    quotas = balanced([Quota(np.arange(len(classes)), len(classes))], classes)
    counts = Counter(classes[np.concatenate([quota.draw(np.random.RandomState(0)) for quota in quotas])])
    assert counts.total() == len(classes) and max(counts.values()) - min(counts.values()) <= 1
