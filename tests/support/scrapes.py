"""A realm's metrics, as Prometheus's own parser reads them."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, app):
        self.text = app.metrics()
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def _matching(self, name, labels):
        return [
            sample
            for sample in self.samples
            if sample.name == f"transit_{name}" and labels.items() <= sample.labels.items()
        ]

    def __call__(self, name, **labels):
        """The value of the one series that has these labels."""
        (sample,) = self._matching(name, labels)
        return sample.value

    def by(self, label, name, **labels):
        return {sample.labels[label]: sample.value for sample in self._matching(name, labels)}

    def buckets(self, **labels):
        """How many runs fell in each bucket that has any."""
        below, found = 0, {}
        for bound, count in self.by("le", "task_run_seconds_bucket", **labels).items():
            if count != below:
                found[float(bound)], below = count - below, count
        return found
