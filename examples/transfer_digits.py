"""A network that knows the digits 0 to 4 learns 5 to 9 from 100 pictures, keeping its convolutions."""

import lamella as lm


def between(digits, low, high):
    chosen = digits[(low <= digits.y) & (digits.y <= high)]
    return lm.Dataset(chosen.x, chosen.y, schema=chosen.schema)


def network():
    features = [lm.Conv2D(20, 5), lm.MaxPool2D(2), lm.Conv2D(50, 5), lm.MaxPool2D(2, name="features")]
    return lm.Network([*features, lm.Dense(128), lm.Output()])


train, test = lm.datasets.digits()
known = network()
known.fit(between(train, 0, 4), epochs=4)
print(f"0 to 4: {known.evaluate(between(test, 0, 4)).accuracy:.3f}")

few, unseen = between(train, 5, 9).split(test=100)[1], between(test, 5, 9)
adapted, fresh = known.with_head(lm.Dense(128), lm.Output(), after="features"), network()
for title, net in {"adapted": adapted, "from scratch": fresh}.items():
    history = net.fit(few, epochs=30)
    print(f"5 to 9, {title}: {net.evaluate(unseen).accuracy:.3f} in {history.seconds:.2f} seconds")
