"""Routes for the Spark clusters that Deque doesn't run."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.spark_clusters import SparkClusters
from jupyter_deque.controller.store.named import revision_of
from jupyter_deque.model.spark import SparkCluster, SparkClusterChange
from jupyter_deque.protocol.api import Basis, Examined, SparkClusterUse


@dataclass
class SparkClusterRoutes:
    clusters: SparkClusters
    health: Health

    def _shown(self, call: Call, cluster: SparkCluster) -> SparkClusterUse:
        use = SparkClusterUse(**dict(cluster), revision=revision_of(cluster) if call.caller.admin else "")
        if not (check := self.health.last("spark", cluster.name)):
            return use
        trouble = " ".join(finding.message for finding in check.findings if finding.level == "error")
        return use.but(status=check.status, checked_at=check.time, trouble=trouble)

    @route("GET", "spark-clusters")
    def list_spark_clusters(self, call: Call) -> list[SparkClusterUse]:
        """List the Spark clusters that jobs can name."""
        return [self._shown(call, cluster) for _, cluster in sorted(self.clusters.repository.entries.items())]

    @route("GET", "spark-clusters/{name}")
    def show_spark_cluster(self, call: Call) -> SparkClusterUse:
        """Show a Spark cluster."""
        return self._shown(call, self.clusters.get(call.path["name"]))

    @route("PUT", "spark-clusters/{name}")
    async def set_spark_cluster(self, call: Call, query: Basis, body: SparkClusterChange) -> SparkClusterUse:
        """Add a Spark cluster, or replace the given fields of one. It is checked at once."""
        call.caller.require_admin("change a Spark cluster")
        use = self._shown(call, await self.clusters.set(call.name(), body.given(), call.caller.name, query.revision))
        return use.but(warnings=[f"It is {use.status}. {use.trouble}"] if use.trouble else [])

    @route("DELETE", "spark-clusters/{name}", status=204)
    def delete_spark_cluster(self, call: Call) -> None:
        """Forget a Spark cluster. Jobs that were submitted with it still use it."""
        call.caller.require_admin("delete a Spark cluster")
        self.clusters.delete(call.path["name"])

    @route("GET", "spark-clusters/{name}/health")
    def show_spark_cluster_health(self, call: Call) -> Examined:
        """A Spark cluster's log of checks."""
        return Examined(checks=self.health.log("spark", self.clusters.get(call.path["name"]).name), samples=[])

    @route("POST", "spark-clusters/{name}/check")
    async def check_spark_cluster(self, call: Call) -> SparkClusterUse:
        """Check a Spark cluster now."""
        call.caller.require_admin("check a Spark cluster")
        await self.clusters.check(self.clusters.get(call.path["name"]).name)
        return self.show_spark_cluster(call)
