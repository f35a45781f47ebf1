from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from rvp_protocol.job import MAX_MONEY, Resources
from rvp_protocol.prices import HOUR_US, MAX_PRICE, Prices, cost_of, time_bought

rates = st.integers(1, MAX_PRICE)


def test_a_rate_is_for_the_cpus_and_the_memory_reserved():
    prices = Prices(cpu_hour=20_000, gib_hour=3_000)
    assert prices.rate(Resources()) == 21_500
    assert prices.rate(Resources(millicpus=2500, memory_bytes=8 << 30, disk_bytes=1 << 40)) == 74_000


@given(st.integers(0, 1 << 56), rates)
def test_a_cost_is_rounded_up_by_less_than_a_millionth(run_us, rate):
    assert 0 <= cost_of(run_us, rate) - Fraction(run_us * rate, HOUR_US) < 1


@given(st.integers(0, MAX_MONEY), rates)
def test_money_buys_the_longest_time_that_it_pays_for(amount, rate):
    run_us = time_bought(amount, rate)
    assert cost_of(run_us, rate) <= amount < cost_of(run_us + 1, rate)
