"""skfolio's estimators, set to solve the problems that fxsim's risk-based portfolios do."""

import numpy as np
from skfolio.cluster import HierarchicalClustering, LinkageMethod
from skfolio.moments import BaseCovariance, LedoitWolf
from skfolio.optimization import HierarchicalRiskParity, MeanRisk, RiskBudgeting
from skfolio.prior import EmpiricalPrior
from skfolio.seriation import HierarchicalSeriation


class ShrunkCorrelation(BaseCovariance):
    """skfolio's Ledoit and Wolf estimate for standardised returns, with the volatilities put back."""

    def fit(self, returns, y=None):
        volatility = np.std(np.asarray(returns), axis=0)
        correlation = LedoitWolf().fit(returns / volatility).covariance_
        self.covariance_ = correlation * np.outer(volatility, volatility)
        return self


def skfolios(use, max_weight=1.0, shrinkage=None, linkage="ward", **more):
    """`shrinkage` is None for the estimate, or 0."""
    prior = EmpiricalPrior(covariance_estimator=ShrunkCorrelation()) if shrinkage is None else None
    if use == "hrp":
        clustering = HierarchicalClustering(max_clusters=2, linkage_method=LinkageMethod(linkage))
        order = HierarchicalSeriation(hierarchical_clustering_estimator=clustering, optimal_ordering=False)
        return HierarchicalRiskParity(
            prior_estimator=prior, max_weights=max_weight, seriation_estimator=order
        )
    kind = {"risk_parity": RiskBudgeting, "min_variance": MeanRisk}[use]
    return kind(prior_estimator=prior, max_weights=max_weight, **more)
