"""What can happen in the course of a scenario. Each function gives the action of an `Event`."""


def patch(campaign, **changes):
    """As an operator would through the API."""

    async def action(simulation):
        await simulation.service.patch_campaign(campaign, **changes)

    return action


def restart_bidder(number=0, *, killed=False):
    async def action(simulation):
        await simulation.service.restart_bidder(number, killed=killed)

    return action


def restart_worker():
    async def action(simulation):
        simulation.service.restart_worker()

    return action


def change_exchange(**attributes):
    """Its `rivals`, `notices` or `filtered`."""

    async def action(simulation):
        for name, value in attributes.items():
            setattr(simulation.exchange, name, value)

    return action


def set_clock(error_seconds):
    """The machine's clock is this far ahead from now on."""

    async def action(simulation):
        simulation.service.clock.error_seconds = error_seconds

    return action


def note_status(name):
    """Keep the service's status as of now in `books.notes`."""

    async def action(simulation):
        simulation.books.notes[name] = await simulation.service.status()

    return action
