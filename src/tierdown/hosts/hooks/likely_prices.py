"""Prices for the models on a host's offer that list none, by which to weigh the loss of a prompt cache."""

from typing import TYPE_CHECKING

from tierdown.api.routing import Router
from tierdown.decide.hosts import Offer
from tierdown.decide.models.catalogue import Model

if TYPE_CHECKING:
    from tierdown.hosts.history.prices import Prices


def with_likely_prices(router: Router, offer: Offer, known: "Prices | None" = None) -> Offer:
    """Gives the latest known price of its tier to a release newer than the catalogue, and to an alias.

    A caller with many offers passes `known`, since each search of the catalogue is slow and it remembers them.
    """
    if all(model.list_price for model in (offer.parent, *offer.models.values())):
        return offer
    from tierdown.hosts.history.prices import Prices  # here, since most launches need no estimate

    prices = known or Prices(router)

    def priced(model: Model) -> Model:
        if model.list_price:
            return model
        likely = prices.likely(model.ref)
        return Model({**model.data, "cost": likely.cost}) if likely else model

    models = {word: priced(model) for word, model in offer.models.items()}
    return offer._replace(models=models, parent=priced(offer.parent))
