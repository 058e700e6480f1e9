"""Sessions of signed-in devices. Only the HMAC of each token is stored."""

import datetime as dt
import secrets

import sqlalchemy as sa
from pydantic import BaseModel

from softscore.database.errors import NotFoundError
from softscore.marketplace.errors import UnauthorizedError
from softscore.marketplace.schemas import Role
from softscore.marketplace.tables import members, sessions
from softscore.marketplace.time_units import SECONDS_PER_DAY, SECONDS_PER_HOUR
from softscore.marketplace.unit_of_work import AuthenticatedMember, UnitOfWork

_CUSTOMER_SESSION_SECONDS = 30 * SECONDS_PER_DAY
_OPERATOR_SESSION_SECONDS = 12 * SECONDS_PER_HOUR


class SessionToken(BaseModel, title="Token"):
    token: str


class SessionInfo(BaseModel, title="Session"):
    id: int
    began: dt.datetime
    until: dt.datetime
    current: bool
    """Whether this is the session that made the request."""


def create_session(uow: UnitOfWork, member_id: str, role: Role) -> SessionToken:
    """Start a session, whose lifetime depends on `role`, and return its token."""
    token = secrets.token_urlsafe(32)
    lifetime_seconds = (
        _OPERATOR_SESSION_SECONDS if role == "operator" else _CUSTOMER_SESSION_SECONDS
    )
    uow.insert_row(
        sessions,
        member_id=member_id,
        token_hash=uow.compute_hmac(token),
        began=uow.timestamp,
        until=uow.timestamp + lifetime_seconds,
    )
    return SessionToken(token=token)


def authenticate_token(uow: UnitOfWork, token: str) -> AuthenticatedMember:
    """Return the member who owns `token`, or raise `UnauthorizedError` if it is not valid."""
    query = (
        sa.select(members.c.id, members.c.role, members.c.state, sessions.c.id)
        .join(sessions)
        .where(sessions.c.token_hash == uow.compute_hmac(token), sessions.c.until > uow.timestamp)
    )
    row = uow.fetch_first(query)
    if row is None:
        raise UnauthorizedError("Please sign in.")
    member_id, role, state, session_id = row
    return AuthenticatedMember(
        member_id, role, is_pending_deletion=state == "leaving", session_id=session_id
    )


def list_sessions(uow: UnitOfWork) -> list[SessionInfo]:
    """Return the current member's unexpired sessions, newest first."""
    member = uow.current_member
    query = (
        sessions.select()
        .filter_by(member_id=member.id)
        .where(sessions.c.until > uow.timestamp)
        .order_by(sessions.c.id.desc())
    )
    return [
        SessionInfo(**row._mapping, current=row.id == member.session_id)
        for row in uow.fetch_all(query)
    ]


def revoke_session(uow: UnitOfWork, session_id: int | None) -> None:
    """End one of the current member's sessions, or raise `NotFoundError`."""
    deleted_count = uow.delete_rows(
        sessions, sessions.c.member_id == uow.current_member.id, sessions.c.id == session_id
    )
    if not deleted_count:
        raise NotFoundError(f"Session {session_id} was not found.")


def revoke_all_sessions(uow: UnitOfWork, member_id: str) -> None:
    uow.delete_rows(sessions, sessions.c.member_id == member_id)
