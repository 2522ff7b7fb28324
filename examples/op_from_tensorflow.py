"""Converts a TensorFlow model with an op of its own, runs it with litejit, and compares the two.

    pip install tensorflow
    python examples/op_from_tensorflow.py

The converter replaces a function that is marked `tfl_fusable_op` with one custom node.
"""

import numpy as np
import tensorflow as tf

import litejit

ALPHA = 1.5
SNAKE = f"""
    name: "Snake"
    attr {{ key: "tfl_fusable_op" value {{ b: true }} }}
    attr {{ key: "alpha" value {{ f: {ALPHA} }} }}
"""


@tf.function(experimental_implements=SNAKE)
def tf_snake(x):
    return x + tf.sin(ALPHA * x) ** 2 / ALPHA


class Model(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(tf.random.stateless_normal([8, 16], seed=[0, 0]))

    @tf.function(input_signature=[tf.TensorSpec([4, 8])])
    def __call__(self, x):
        return tf_snake(x @ self.weights)


@litejit.custom_op("Snake", elementwise=True)
def snake(x, *, alpha):
    return x + np.sin(alpha * x) ** 2 / alpha


model = Model()
converter = tf.lite.TFLiteConverter.from_concrete_functions([model.__call__.get_concrete_function()], model)
converter.allow_custom_ops = True
content = converter.convert()
print("ops:", [op.name for op in litejit.inspect(content).ops])

x = np.random.default_rng(0).standard_normal((4, 8), np.float32)
run = litejit.Interpreter(model_content=content, custom_ops=[snake]).get_signature_runner()
(ours,) = run(x=x).values()
expected = model(x).numpy()
np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)
print("litejit agrees with TensorFlow")
