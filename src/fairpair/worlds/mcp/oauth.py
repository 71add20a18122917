"""Tokens for a world's URL, by OAuth's client credentials. The MCP SDK fetches them."""

import os
from contextlib import aclosing

import aiohttp
import httpx2
from mcp.client.oauth import ClientCredentialsAuth, OAuthError, OAuthUnavailableError

from fairpair.spec.world import OAuthClient
from fairpair.system import masking, network
from fairpair.worlds.mcp.http_client import Send
from fairpair.worlds.mcp.transport import HttpFault


class ClientCredentials:
    """Fetches a token for the URL, and another when that one expires or is refused."""

    def __init__(self, client: OAuthClient, url: str) -> None:
        self._url = url
        self._auth = ClientCredentialsAuth(
            url,
            issuer=client.issuer,
            client_id=client.client_id,
            client_secret=os.environ[client.client_secret_env].strip(),
            scopes=client.scopes,
            http_client_factory=lambda: httpx2.AsyncClient(
                verify=network.certificates(), mounts=network.DIRECT, timeout=30
            ),
        )

    async def __call__(self, send: Send) -> aiohttp.ClientResponse:
        """Send a request with a token. Raises HttpFault if there is none to be had."""
        try:
            return await self._authorized(send)
        except OAuthError as error:
            said = " ".join(filter(None, (str(error).rstrip("."), error.error_code)))
            fault = HttpFault(f"no OAuth token: {said}. Check its oauth keys.")
            fault.passing = fault.undone = isinstance(error, OAuthUnavailableError)
            raise fault from None

    async def _authorized(self, send: Send) -> aiohttp.ClientResponse:
        # The SDK signs a stand-in for the request, and is shown the head of each response.
        async with aclosing(self._auth.async_auth_flow(httpx2.Request("POST", self._url))) as flow:
            signed = await anext(flow)
            while True:
                token = signed.headers.get("authorization", "")
                masking.declare({"TOKEN": token})
                response = await send({"authorization": token} if token else {})
                head = httpx2.Response(
                    response.status, headers=list(response.raw_headers), request=signed
                )
                try:
                    signed = await flow.asend(head)
                except StopAsyncIteration:
                    return response
                except BaseException:
                    response.release()
                    raise
                response.release()
