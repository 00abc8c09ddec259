"""Checks that a project's telephone is set up. It places no call."""

from collections.abc import Sequence

from livekit import api

from ..config import Project, setting
from ..rooms import LiveKit, sip
from .findings import CheckError, Finding, checked

_LIVEKIT = "set LIVEKIT_URL to LiveKit Cloud, or to a server that has Redis and LiveKit SIP"


async def check_phones(projects: Sequence[Project], seconds: float) -> list[Finding]:
    findings = []
    for project in projects:
        checks = {}
        if project.phone.twilio:
            checks["Twilio"] = _twilio
        if project.phone.sip:
            checks["SIP trunk and rule"] = _inbound
        if project.phone.sip and project.phone.sip.outbound_trunk:
            checks["SIP outbound trunk"] = _outbound
        for name, check in checks.items():
            subject = f"project {project.id}: {name}"
            findings.append(await checked(subject, seconds, _LIVEKIT, check(project)))
    return findings


async def _twilio(project: Project) -> str:
    phone, twilio = project.phone, project.phone.twilio
    assert twilio
    if not setting(twilio.auth_token_env):
        fix = "copy it from Twilio's console into .env"
        raise CheckError(f"{twilio.auth_token_env} is not set, so every call is refused", fix)
    if phone.allow and (missing := phone.missing_for_ringing_out()):
        raise CheckError("`/dial` cannot ring out", f"set {', '.join(missing)}", "warn")
    return f"{twilio.auth_token_env} is set; Twilio was not asked whether it is right"


async def _inbound(project: Project) -> str:
    fix = f"run `nevermute phone --project {project.id}`"
    if not (number := project.phone.number):
        raise CheckError("not checked: there is no `phone.number`", f"set it, and {fix}", "warn")
    async with LiveKit.from_environment().sip() as service:
        trunks = await service.list_inbound_trunk(api.ListSIPInboundTrunkRequest())
        rules = await service.list_dispatch_rule(api.ListSIPDispatchRuleRequest())
    if not (trunk := next((x for x in trunks.items if number in x.numbers), None)):
        raise CheckError(f"no inbound trunk has the number {number}", fix)
    wanted = sip.dispatch_rule(project.id, trunk.sip_trunk_id)
    fitting = [x for x in rules.items if not x.trunk_ids or trunk.sip_trunk_id in x.trunk_ids]
    if not fitting:
        raise CheckError(f"trunk {trunk.sip_trunk_id} has no dispatch rule", fix)
    if not any((x.rule, x.room_config) == (wanted.rule, wanted.room_config) for x in fitting):
        problem = "its rule is not ours, so a caller hears nothing if no worker is free"
        raise CheckError(problem, f"delete that rule and its trunk, and {fix}", "warn")
    if sip.is_open(trunk):
        problem = f"trunk {trunk.sip_trunk_id} takes calls from any address, with no password"
        raise CheckError(problem, f"{fix}, with --from and the carrier's addresses", "warn")
    return f"trunk {trunk.sip_trunk_id} sends calls for {number} to this project"


async def _outbound(project: Project) -> str:
    assert project.phone.sip
    wanted = project.phone.sip.outbound_trunk
    async with LiveKit.from_environment().sip() as service:
        trunks = await service.list_outbound_trunk(api.ListSIPOutboundTrunkRequest())
    if not (trunk := next((x for x in trunks.items if x.sip_trunk_id == wanted), None)):
        fix = "create one with `lk sip outbound create`, and put its id in `sip.outbound-trunk`"
        raise CheckError(f"LiveKit has no outbound trunk {wanted}", fix)
    return f"{wanted} rings out through {trunk.address}"
