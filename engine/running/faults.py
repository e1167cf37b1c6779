"""The error that each of the loop's faults stands for."""

from fxsim.engine.base.durations import format_instant
from fxsim.engine.base.errors import DataError, FxsimError, PluginError
from fxsim.engine.loop import codes
from fxsim.engine.setup.assembly import Assembly


def fault_error(assembly: Assembly) -> FxsimError:
    """For any fault but ruin and a plugin's own exception."""
    state, instruments = assembly.state, assembly.blueprint.instruments
    fault, culprit, detail = state.clock.fault, state.clock.culprit, state.clock.fault_detail
    when = f"at {format_instant(state.clock.now)}"
    if fault == codes.NO_CONVERSION:
        symbol, currency = instruments[culprit].symbol, instruments[culprit].currency
        return DataError(
            f"{symbol} is to trade {when}, but no rate from {currency} to {assembly.blueprint.currency} is known "
            "yet. Set a later `start`, or add earlier rates."
        )
    if fault == codes.NO_SWAP_RATE:
        pair = instruments[culprit]
        if pair.swap and pair.swap.base_slot < 0:
            return DataError(f"{pair.symbol} is held {when} on a side for which [instruments] gives no swap.")
        return DataError(
            f"{pair.symbol} is held {when}, but the interest rates of {pair.base} and {pair.currency} are not both "
            "known yet. Set a later `start`, or add earlier rates."
        )
    if fault == codes.NO_BORROW_FEE:
        return DataError(
            f"{instruments[culprit].symbol} is held short {when}, but the series that is its `borrow_fee` has had no "
            "row for it yet. Set a later `start`, add earlier rows, or give it a fee of its own under [instruments]."
        )
    if fault == codes.NO_CASH_RATE:
        return DataError(f"The rate on cash is not known {when}. Set a later `start`, or add earlier rates.")
    if fault == codes.BAD_DIVIDEND:
        return DataError(
            f"The dividend of {instruments[culprit].symbol} {when} is no less than its price, "
            f"{state.market.bars.close[culprit]:g}. Give dividends a share, in the prices' unit and on their basis of "
            "splits. A final payout is a `delisting`."
        )
    binding = assembly.wiring.bindings[culprit]
    if fault == codes.BAD_TARGET:
        symbol = instruments[detail].symbol
        value = binding.context.target[binding.plugin.scope.index(symbol)]
        return PluginError(
            f"{binding.who} set the target of {symbol} to {value} {when}. A target must be a finite number; "
            "features are NaN until they are warm."
        )
    if fault == codes.BAD_ALLOCATION:
        return PluginError(
            f"{binding.who} allocated {binding.context.allocation[detail]} to '{assembly.sleeve_names[detail]}' "
            f"{when}. An allocation must be finite and not negative; features are NaN until they are warm."
        )
    return PluginError(f"{binding.who} gave a charge that is not a finite number {when}.")
