import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.alerts.models import Channel
from apps.core.addresses import AddressForm, web_address
from apps.core.fields import encrypt

MAX_CHANNELS = 50
URL_HELP = {
    "slack": "An incoming webhook, from your Slack app's Incoming Webhooks page.",
    "webhook": "It receives a POST of JSON, signed as Standard Webhooks describes.",
}


class ChannelForm(AddressForm):
    url = forms.CharField(
        label="Address",
        max_length=2000,
        widget=forms.TextInput(attrs={"autocomplete": "off", "spellcheck": "false"}),
    )

    class Meta:
        model = Channel
        fields = ["name", "email", "url", "allow_private"]
        help_texts = {"email": "For several people, use a mailing list or several channels."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        channel = self.instance
        self.others = channel.project.channels.exclude(id=channel.id)
        if channel.kind == Channel.Kind.EMAIL:
            self.fields = {name: self.fields[name] for name in ("name", "email")}
            return
        del self.fields["email"]
        url = self.fields["url"]
        url.required = not channel.id
        url.help_text = (
            "Leave it empty to keep the stored one."
            if channel.id
            else f"{URL_HELP[channel.kind]} The address is stored encrypted and never shown again."
        )

    def clean_name(self) -> str:
        name = " ".join(self.cleaned_data["name"].split())
        if self.others.filter(name=name).exists():
            raise ValidationError("Another channel has this name.")
        return name

    def clean_url(self) -> str:
        if url := self.cleaned_data["url"]:
            if not re.fullmatch(r"[!-~]+", url) or "#" in url:
                raise ValidationError("Percent-encode spaces, # and characters beyond ASCII.")
            web_address(url.partition("?")[0])  # many receivers keep their token in the query
        return url

    def clean(self) -> None:
        if self.others.count() >= MAX_CHANNELS:
            self.add_error(None, f"A project holds at most {MAX_CHANNELS} channels.")
        if url := self.cleaned_data.get("url"):
            approved = self.check_address(url, is_new=True, field="url", stored_secret="")
            if url.lower().startswith("http:") and not approved and "url" in self.cleaned_data:
                self.add_error("url", "Use https://, so that the address stays secret.")
            self.instance.encrypted_url = encrypt(url)
