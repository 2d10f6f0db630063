import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import ndtr
from numpyro import deterministic, factor, plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.handlers import reparam
from numpyro.infer.reparam import LocScaleReparam


def regression(X, y=None):
    intercept = sample("intercept", dist.Normal(0, 100))
    slopes = sample("slopes", dist.StudentT(3, 0, 2.5).expand([X.shape[1]]))
    sigma = sample("sigma", dist.Exponential(0.5))
    sample("y", dist.Normal(intercept + X @ slopes, sigma), obs=y)


@reparam(config={"theta": LocScaleReparam(0)})
def hierarchy(J, se, y=None):
    mu = sample("mu", dist.Normal(0, 5))
    tau = sample("tau", dist.HalfCauchy(5))
    with plate("school", J):
        theta = sample("theta", dist.Normal(mu, tau))
        sample("y", dist.Normal(theta, se), obs=y)


def probit(x, y=None):
    a = sample("a", dist.Normal(0, 3))
    b = sample("b", dist.Laplace(0, 2))
    guess = sample("guess", dist.Beta(2, 12))
    sample("y", dist.Bernoulli(guess + (1 - guess) * ndtr(a + b * x)), obs=y)


def mixture(y=None):
    weight = sample("weight", dist.Beta(3, 3))
    means = sample("means", dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,)))
    factor("means_prior", dist.Normal(0, 4).log_prob(means).sum())
    sds = sample("sds", dist.LogNormal(0, 0.7).expand([2]))
    components = dist.Categorical(jnp.stack([weight, 1 - weight]))
    sample("y", dist.MixtureSameFamily(components, dist.Normal(means, sds)), obs=y)


def simplex(G, K, counts):
    overall = sample("overall", dist.Dirichlet(jnp.full(K, 2.0)))
    concentration = sample("concentration", dist.Gamma(3, 0.2))
    with plate("group", G):
        shares = sample("shares", dist.Dirichlet(concentration * overall))
        sample("counts", dist.Multinomial(counts.sum(axis=1), shares), obs=counts)


def lkj(K, y=None):
    mu = sample("mu", dist.Normal(0, 5).expand([K]))
    sds = sample("sds", dist.HalfNormal(2).expand([K]))
    L = sample("L", dist.LKJCholesky(K, 2))
    deterministic("correlation", L @ L.T)
    sample("y", dist.MultivariateNormal(mu, scale_tril=sds[:, None] * L), obs=y)


def truncation(threshold, y=None):
    mu = sample("mu", dist.Normal(1, 3))
    sigma = sample("sigma", dist.Uniform(0, 20))
    sample("y", dist.TruncatedNormal(mu, sigma, low=threshold), obs=y)


def volatility(T, y=None):
    level = sample("level", dist.Normal(0, 2))
    phi = sample("phi", dist.Uniform(-1, 1))
    sigma = sample("sigma", dist.InverseGamma(4, 1.5))

    def advance(previous, time):
        h = sample("h", dist.Normal(phi * previous, jnp.where(time == 0, 1, sigma)))
        return h, h

    _, h = scan(advance, 0.0, jnp.arange(T))
    sample("y", dist.Normal(0, jnp.exp((level + h) / 2)), obs=y)


def irt(P, person, item, y=None):
    mean_difficulty = sample("mean_difficulty", dist.Normal(0, 2))
    sd_difficulty = sample("sd_difficulty", dist.HalfNormal(2))
    with plate("person", P):
        ability = sample("ability", dist.Normal(0, 1))
    with plate("item", int(item.max())):
        difficulty = sample("difficulty", dist.Normal(mean_difficulty, sd_difficulty))
        discrimination = sample("discrimination", dist.LogNormal(0, 0.5))
    logits = discrimination[item - 1] * (ability[person - 1] - difficulty[item - 1])
    sample("y", dist.Bernoulli(logits=logits), obs=y)


def counts(G, group, x, y=None):
    intercept = sample("intercept", dist.Normal(0, 3))
    slope = sample("slope", dist.Normal(0, 1))
    tau = deterministic("tau", sample("precision", dist.Gamma(3, 0.5)) ** -0.5)
    deterministic("tau2", tau**2)
    dispersion = sample("dispersion", dist.Gamma(2, 0.1))
    effects = sample("effects", dist.ZeroSumNormal(tau, (G,)))
    sample("y", dist.NegativeBinomial2(jnp.exp(intercept + effects[group - 1] + slope * x), dispersion), obs=y)


def ordinal(x, y=None):
    slope = sample("slope", dist.Normal(0, 2))
    cutpoints = sample("cutpoints", dist.ImproperUniform(dist.constraints.ordered_vector, (), (3,)))
    factor("cutpoints_prior", dist.Normal(jnp.array([-1, 0, 1]), 3).log_prob(cutpoints).sum())
    sample("y", dist.OrderedLogistic(slope * x, cutpoints), obs=y - 1)


def process(N, x, y=None):
    length_scale = sample("length_scale", dist.Gamma(8, 6))
    amplitude = sample("amplitude", dist.HalfNormal(2))
    covariance = amplitude**2 * jnp.exp(-0.5 * ((x[:, None] - x) / length_scale) ** 2) + 1e-4 * jnp.eye(N)
    f = sample("f", dist.MultivariateNormal(jnp.zeros(N), covariance))
    sample("y", dist.Poisson(jnp.exp(f)), obs=y)
