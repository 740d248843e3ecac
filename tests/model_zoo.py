"""SavedModels that take Examples, as their libraries' own guides build them, and their traffic."""

import random

import numpy as np

from harness import example

CITIES = ["Oslo", "Lima", "Pune", "São Paulo"]
CATEGORIES = [10, 20, 30, -5, 2**40]


def traffic(seed, count=200):
    rng = random.Random(seed)

    def some(draw, most, kind):
        return [draw() for _ in range(rng.randint(0, most))] or kind

    def record():
        features = {
            "user": [rng.getrandbits(64) - 2**63],
            "city": [rng.choice([*CITIES, "Kyiv", "Accra", ""]).encode()],
            "category": [rng.choice([*CATEGORIES, 0, -1, -7, 11])],
            "age": [rng.choice([18, 25, 17, 90, 2**24 + 1])],
            "price": [rng.choice([0.1, 1.0, rng.lognormvariate(1, 1)])],
            "history": some(lambda: rng.randrange(50), 9, int),
            "tags": some(lambda: rng.choice([*CITIES, "news", ""]).encode(), 4, bytes),
        }
        return example({key: values for key, values in features.items() if rng.random() < 0.9})

    return [record() for _ in range(count)]


def specs(tf):
    io = tf.io
    return {
        "user": io.FixedLenFeature([], tf.int64, 0),
        "city": io.FixedLenFeature([], tf.string, ""),
        "category": io.FixedLenFeature([], tf.int64, -1),
        "age": io.FixedLenFeature([], tf.int64, 30),
        "price": io.FixedLenFeature([], tf.float32, 0.0),
        "history": io.RaggedFeature(tf.int64),
        "tags": io.VarLenFeature(tf.string),
    }


def save(tf, folder, function, *tracked, parse=None):
    """`function` takes the parsed features."""
    module = tf.Module()
    module.tracked = list(tracked)
    parse = parse or (lambda records: tf.io.parse_example(records, specs(tf)))
    serve = tf.function(lambda records: function(parse(records)), autograph=False)
    signature = serve.get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(module, str(folder), signature)


def keras_recommender(tf, folder):
    import keras

    layers, rng = keras.layers, np.random.default_rng(0)
    to_ids = {
        "user": layers.Hashing(1000, salt=[133, 137]),
        "city": layers.StringLookup(vocabulary=CITIES, num_oov_indices=3, mask_token=""),
        "category": layers.IntegerLookup(vocabulary=CATEGORIES, num_oov_indices=2, mask_token=0),
        "age": layers.Discretization([18.0, 25.0, 65.0]),
        "price": layers.Discretization([0.1, 1.0, 10.0]),
    }
    history, tags = layers.Hashing(100, mask_value=0), layers.Hashing(64, mask_value="")
    bag = layers.StringLookup(vocabulary=CITIES, output_mode="multi_hot")
    cross = layers.HashedCrossing(500)
    names = [*to_ids, "city_x_category", "price_x_city"]
    inputs = {name: keras.Input([], dtype="int64") for name in names}
    inputs |= {
        name: keras.Input([n], dtype="int64") for name, n in [("history", 5), ("tags", None)]
    }
    inputs |= {"bag": keras.Input([len(CITIES) + 1]), "log_price": keras.Input([1])}
    parts = [layers.Embedding(1000, 4)(inputs[name]) for name in names]
    parts.append(layers.Flatten()(layers.Embedding(100, 4)(inputs["history"])))
    parts.append(keras.ops.sum(layers.Embedding(64, 4)(inputs["tags"]), 1))
    joined = layers.Concatenate()([*parts, inputs["bag"], inputs["log_price"]])
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(layers.Dense(8, "tanh")(joined)))
    model.set_weights([rng.normal(0, 0.4, weight.shape) for weight in model.get_weights()])

    def serve(records):
        parsed = tf.io.parse_example(records, specs(tf))
        ids = {name: layer(parsed[name]) for name, layer in to_ids.items()}
        words = tf.sparse.to_dense(parsed["tags"])
        ids["city_x_category"] = cross((parsed["city"], parsed["category"]))
        ids["price_x_city"] = cross((ids["price"], parsed["city"]))
        ids["history"] = history(parsed["history"][:, -5:].to_tensor(shape=[None, 5]))
        ids |= {"tags": tags(words), "bag": tf.cast(bag(parsed["tags"]), tf.float32)}
        return {"click": model(ids | {"log_price": tf.math.log1p(parsed["price"])[:, None]})}

    serve(traffic(0, 9))  # Which builds the layers.
    archive = keras.export.ExportArchive()
    for tracked in [model, bag, *to_ids.values()]:
        archive.track(tracked)
    archive.add_endpoint("serve", serve, [tf.TensorSpec([None], tf.string)])
    archive.write_out(str(folder), verbose=False)


def feature_columns(tf, folder, dense_strings=False):
    v1 = tf.compat.v1
    fc = v1.feature_column
    city = fc.categorical_column_with_vocabulary_list("city", CITIES, num_oov_buckets=2)
    category = fc.categorical_column_with_vocabulary_list("category", CATEGORIES)
    tags = fc.categorical_column_with_hash_bucket("tags", 30)
    user = fc.categorical_column_with_hash_bucket("user", 100, tf.int64)
    history = fc.categorical_column_with_identity("history", 50, default_value=0)
    price = fc.numeric_column("price", default_value=0.0)
    age = fc.bucketized_column(fc.numeric_column("age", dtype=tf.int64, default_value=0), [18, 25])
    wide = [city, category, age]
    if not dense_strings:
        wide.append(fc.crossed_column([fc.bucketized_column(price, [0.1, 2]), "tags", city], 97))
    deep = [price, age, fc.indicator_column(category), fc.indicator_column(city)]
    deep += [fc.embedding_column(tags, 3), fc.embedding_column(user, 3, "sqrtn")]
    deep += [fc.embedding_column(history, 3, "sum")]
    parse = fc.make_parse_example_spec(wide + deep)
    if dense_strings:
        parse |= {name: specs(tf)[name] for name in ("city", "category")}
    with tf.Graph().as_default(), v1.Session() as session:
        records = v1.placeholder(tf.string, [None])
        parsed = tf.io.parse_example(records, parse)
        hidden = tf.tanh(fc.input_layer(parsed, deep))
        weights = v1.get_variable("weights", [hidden.shape[1], 1])
        score = tf.sigmoid(fc.linear_model(parsed, wide) + hidden @ weights)
        rng = np.random.default_rng(0)
        for variable in v1.global_variables():
            variable.load(rng.normal(0, 0.5, variable.shape), session)
        v1.saved_model.simple_save(
            session, str(folder), {"examples": records}, {"score": score}, v1.tables_initializer()
        )


def feature_columns_of_dense_strings(tf, folder):
    feature_columns(tf, folder, dense_strings=True)


def plain_ops(tf, folder):
    def table(keys, values, default):
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)

    numbered = tf.lookup.KeyValueTensorInitializer(
        tf.constant(CATEGORIES, tf.int64), tf.range(len(CATEGORIES), dtype=tf.int64)
    )
    categories = tf.lookup.StaticVocabularyTable(numbered, 7)
    ranks = table(CITIES, tf.range(len(CITIES), dtype=tf.int64), -1)
    weights = table(["news", "two\nlines", "Oslo"], [0.5, 1.5, -2.0], 0.25)
    labels = table(tf.constant([0, 1], tf.int64), ["cheap", "dear"], "?")

    def function(parsed):
        tags, history = parsed["tags"], parsed["history"]
        crossed = tf.ragged.cross_hashed([history, tags, parsed["city"][:, None]], 1000)
        first = tf.strings.to_hash_bucket_strong(tf.as_string(history.values), 10, [1, 2])
        return {
            "categories": categories.lookup(parsed["category"]),
            "one_hot": tf.one_hot(ranks.lookup(parsed["city"]), len(CITIES)),
            "weights": tf.sparse.to_dense(tags.with_values(weights.lookup(tags.values))),
            "is_oslo": tf.equal(parsed["city"], "Oslo"),
            "crossed": crossed.to_tensor(-1),
            "sparse_crossed": tf.sparse.to_dense(tf.sparse.cross_hashed([tags, tags])),
            "counts": tf.math.bincount(
                history.with_row_splits_dtype(tf.int64), minlength=20, maxlength=20, axis=-1
            ),
            "first": history.with_values(first).to_tensor(shape=[None, 2]),
            "joined": tf.sparse.to_dense(tf.sparse.concat(1, [history.to_sparse()] * 2)),
            "bucket": tf.searchsorted([0.1, 1.0, 5.0], parsed["price"], side="right"),
            "label": labels.lookup(tf.cast(parsed["price"] > 1, tf.int64)),
            "echo": parsed["city"],
        }

    save(tf, folder, function, categories, ranks, weights, labels)


def integers(tf, folder):
    """Arithmetic that must be exact on large and negative integers, and their other types."""
    import keras

    layers = keras.layers
    words = layers.StringLookup(vocabulary=["10", "-5"], mask_token="0", output_mode="one_hot")
    narrow = layers.IntegerLookup(vocabulary=[18, 25], num_oov_indices=2)

    def function(parsed):
        user, history, tags = parsed["user"], parsed["history"].to_tensor(), parsed["tags"]
        age, half = tf.cast(parsed["age"], tf.int32), user // 2
        first_tags = tf.sparse.slice(tags, [0, 0], [tags.dense_shape[0], 2])
        crossed = tf.sparse.cross_hashed([parsed["history"].to_sparse(), tags], 99)
        exact = [user % 24, half % -7, user // -3600, tf.maximum(half, half + 1), tf.abs(half)]
        exact += [
            tf.clip_by_value(user, 3, 2**60 + 1),
            tf.pad(user[:, None], [[0, 0], [1, 0]])[:, 1],
        ]
        exact += [tf.reduce_max(tf.stack([half, half + 1]), 0), tf.sign(user)]
        return {f"exact_{i}": tensor for i, tensor in enumerate(exact)} | {
            "ordered": tf.stack([half + 1 > half, half < half + 1, half >= half + 1], 1),
            "one_hot": tf.one_hot(history - 1, 5, 1, 0, axis=1),
            "words": words(tf.as_string(parsed["category"])[:, None]),
            "narrow": narrow(age) + layers.Hashing(9, mask_value=18)(age),
            "narrow_cross": layers.HashedCrossing(99)((age, parsed["city"])),
            "first_tags": layers.Hashing(9)(tf.sparse.to_dense(first_tags)),
            "crossed": tf.sparse.to_dense(crossed),
        }

    save(tf, folder, function, words.lookup_table, narrow.lookup_table)


def recurrent(tf, folder):
    import keras

    lookup = keras.layers.StringLookup(vocabulary=CITIES, mask_token="")
    model = keras.Sequential([keras.layers.Embedding(6, 4), keras.layers.GRU(3)])
    model(lookup([["Oslo"]]))
    lists = {"route": tf.io.FixedLenSequenceFeature([], tf.string)}
    context = {"user": specs(tf)["user"]}

    def function(parsed):
        user = tf.strings.to_hash_bucket_fast(tf.as_string(parsed[0]["user"]), 9)
        state = model(lookup(tf.pad(parsed[1]["route"], [[0, 0], [1, 0]], constant_values="Lima")))
        return {"state": state, "user_id": user, "steps": parsed[2]["route"]}

    def parse(records):
        return tf.io.parse_sequence_example(records, context, lists)

    tracked = [lookup.lookup_table, *(variable.value for variable in model.variables)]
    save(tf, folder, function, *tracked, parse=parse)


def routes(seed, count=50):
    rng = random.Random(seed)
    steps = [[city.encode()] for city in [*CITIES, "Kyiv"]]
    return [
        example({"user": [user]}, {"route": rng.choices(steps, k=rng.randint(1, 6))})
        for user in range(count)
    ]
