import os

import pytest

# On some processors TensorFlow turns to oneDNN, whose convolutions give an empty input its own shape back.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

pytest.register_assert_rewrite("tests.tensorflow.graphs")
