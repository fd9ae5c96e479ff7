"""Sending one notice. These block, so a thread calls them."""

import json

from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.telemetry.notifications.compose import Notice

TIMEOUT_S = 15


def is_webhook(recipient: str) -> bool:
    return recipient.startswith(("http://", "https://"))


def send_mail(settings: Controller, address: str, notice: Notice) -> None:
    import smtplib
    import ssl
    from email.message import EmailMessage
    from email.utils import formatdate, make_msgid

    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = settings.smtp_from, address, notice.subject
    message["Date"], message["Message-ID"] = formatdate(localtime=True), make_msgid(domain=settings.node_name)
    message["Auto-Submitted"] = "auto-generated"
    more = f"sweep show s{notice.sweep}" if notice.sweep and notice.occasion == "end" else f"show {notice.job}"
    message.set_content(f"{notice.text}\n\nMore: deque {notice.more or more}\n")
    host, port, name = settings.smtp_host, settings.smtp_port, settings.node_name
    if settings.smtp_security == "tls":
        server: smtplib.SMTP = smtplib.SMTP_SSL(
            host, port, name, timeout=TIMEOUT_S, context=ssl.create_default_context()
        )
    else:
        server = smtplib.SMTP(host, port, name, timeout=TIMEOUT_S)
    with server:
        if settings.smtp_security == "starttls":
            server.starttls(context=ssl.create_default_context())
        if settings.smtp_user:
            server.login(settings.smtp_user, settings.smtp_password)
        server.send_message(message)


def post_webhook(url: str, notice: Notice) -> None:
    import urllib.request

    class NoRedirect(urllib.request.HTTPRedirectHandler):
        """A redirect could lead past the prefixes that an admin allows."""

        def redirect_request(self, *args: object, **kwargs: object) -> None:
            return None

    # Chat services read `text` as markup, where <…> is a link or a mention.
    text = notice.text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps(notice.model_dump() | {"text": text}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json", "User-Agent": "Deque"})
    urllib.request.build_opener(NoRedirect).open(request, timeout=TIMEOUT_S).close()
