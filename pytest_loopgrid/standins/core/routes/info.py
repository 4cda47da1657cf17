"""The routes on which a Core describes itself. This one says that it is a test Core in memory."""

from pytest_loopgrid.standins.core import views
from pytest_loopgrid.standins.core.messages import CoreReply, Doc
from pytest_loopgrid.standins.core.routes.table import RouteCall, route
from pytest_loopgrid.standins.core.settings import EVIDENCE_PROFILE, VERSION

_STAGE = "pytest-loopgrid in-memory test Core"


def _parts(call: RouteCall) -> Doc:
    return {
        "version": VERSION,
        "database": "in-memory",
        "signer": views.signer(call.store),
        "payload_vault": {"provider": "in-memory", "encrypted": False},
        "timestamping": views.timestamping(),
    }


@route("GET", "/ready")
def ready(call: RouteCall, _: None) -> Doc:
    return {"ready": True, **_parts(call)}


@route("GET", "/health")
def health(call: RouteCall, _: None) -> Doc:
    uptime = call.store.clock.now - call.store.workspaces["default"].created_at
    return {
        "ok": True,
        "service": "loopgrid",
        "version": VERSION,
        "evidence_profile": EVIDENCE_PROFILE,
        "uptime_seconds": uptime.total_seconds(),
    }


@route("GET", "/api/v1/system/info")
def system_info(call: RouteCall, _: None) -> Doc:
    return {
        **_parts(call),
        "evidence_profile": EVIDENCE_PROFILE,
        "stage": _STAGE,
        "environment": "test",
        "mcp_proxy": {"configured": False},
        "lifecycle": {"enforced": call.settings.enforce_lifecycle, "model": "derived from each decision's events"},
        "deployment_security": {"human_auth_required": call.settings.require_user_auth, "production_safe": False},
    }


@route("GET", "/api/v1/pilot/readiness")
def pilot_readiness(call: RouteCall, _: None) -> Doc:
    return {
        "version": VERSION,
        "environment": "test",
        "controlled_pilot_ready": False,
        "production_ready": False,
        "overall": _STAGE,
        "checks": [
            {"id": "database", "status": "fail", "detail": "Evidence is kept in memory and ends with the test."},
            {"id": "signer", "status": "fail", "detail": "Anyone can derive the signing key from the seed."},
        ],
    }


@route("GET", "/api/v1/public-key.pem")
def public_key(call: RouteCall, _: None) -> CoreReply:
    return CoreReply(200, call.store.signer.public_pem.encode(), {"content-type": "application/x-pem-file"})
