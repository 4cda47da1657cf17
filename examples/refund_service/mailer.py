"""Mail to customers."""

import os
import smtplib
from email.message import EmailMessage


def send(to: str, text: str) -> None:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "support@shop.example", to, "Your refund"
    message.set_content(text)
    with smtplib.SMTP(os.environ["SMTP_HOST"], timeout=10) as server:
        server.send_message(message)
