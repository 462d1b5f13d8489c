"""Stand-ins for the ways in which services say that more pages follow. Each serves 7 records, 3 at a time.

A stand-in has only the fields that bear on paging, and often only some of them.
"""

import json
from dataclasses import dataclass, field
from types import SimpleNamespace

from tests.api.web import Reply

TOTAL, SIZE = 7, 3
OMIT = object()
# How a request names the index of its first record, and the way back.
SPELLINGS = {
    "token": (lambda index: f"Zx{index}q", lambda value: int(value[2]) if value[:2] == "Zx" else 0),
    "offset": (lambda index: index, int),
    "offset from 1": (lambda index: index + 1, lambda value: max(int(value) - 1, 0)),
    "page": (lambda index: index // SIZE + 1, lambda value: max(int(value) - 1, 0) * SIZE),
    "page from 0": (lambda index: index // SIZE, lambda value: int(value) * SIZE),
    "last id": (lambda index: index - 1, lambda value: int(value) + 1),
    "object": (lambda index: {"id": {"N": str(index - 1)}}, lambda value: int(value["id"]["N"]) + 1),
    "list": (lambda index: [index - 1, "a"], lambda value: value[0] + 1),
}


@dataclass
class Shape:
    service: str
    records: str | None
    parameter: str
    spelling: str
    around: object = lambda _: {}
    headers: object = lambda _: {}
    paginate: dict | None = None
    """The right option, where the reply does not give the parameter's name away."""
    options: dict = field(default_factory=dict)

    def answer(self, asked):
        spell, index_of = SPELLINGS[self.spelling]
        body = json.loads(asked.body or "{}")
        sent = asked.query | body | body.get("variables", {}) | asked.headers
        start = index_of(sent[self.parameter]) if self.parameter in sent else 0
        rows = [{"id": number} for number in range(start, min(start + SIZE, TOTAL))]
        more = start + SIZE < TOTAL
        following = spell(start + SIZE) if more else None
        page = SimpleNamespace(
            more=more,
            start=start,
            count=len(rows),
            here=spell(start),
            end=spell(start + len(rows)),
            next=following,
            url=f"http://{asked.headers['host']}{asked.path}?{self.parameter}={following}" if more else None,
            if_more=lambda value: value if more else OMIT,
        )
        reply = rows
        if self.records:
            reply = inner = _without_omitted(self.around(page))
            *parents, name = self.records.split(".")
            for parent in parents:
                inner = inner.setdefault(parent, {})
            inner[name] = rows
        return Reply(reply, headers=_without_omitted(self.headers(page)))


def _without_omitted(value):
    if isinstance(value, dict):
        return {name: _without_omitted(item) for name, item in value.items() if item is not OMIT}
    return (
        [_without_omitted(item) for item in value if item is not OMIT] if isinstance(value, list) else value
    )


def cursor(path, parameter):
    return {"cursor": path, "param": parameter}


POST = {"body": {"query": "q"}}
# fmt: off
SHAPES = [
    # Links
    Shape("GitHub", None, "page", "page", headers=lambda p: {"Link": p.if_more(f'<{p.url}>; rel="next"')}),
    Shape("GitHub search", "items", "page", "page", lambda p: {"total_count": 7, "incomplete_results": False},
          lambda p: {"Link": p.if_more(f'<{p.url}>; rel="next"')}),
    Shape("Django REST", "results", "offset", "offset", lambda p: {"count": 7, "next": p.url, "previous": None}),
    Shape("JSON:API", "data", "page", "page", lambda p: {"links": {"next": p.url}}),
    Shape("HAL", "_embedded.items", "page", "page", lambda p: {"_links": {"next": p.if_more({"href": p.url})}}),
    Shape("OData 4", "value", "$skiptoken", "token", lambda p: {"@odata.nextLink": p.if_more(p.url)}),
    Shape("OData 3", "value", "$skip", "offset", lambda p: {"odata.nextLink": p.if_more(f"list?$skip={p.next}")}),
    Shape("OData 2", "d.results", "$skiptoken", "token", lambda p: {"d": {"__next": p.if_more(p.url)}}),
    Shape("Salesforce", "records", "at", "token",
          lambda p: {"totalSize": 7, "done": not p.more, "nextRecordsUrl": p.if_more(p.url)}),
    Shape("OGC API", "features", "offset", "offset",
          lambda p: {"numberReturned": p.count, "links": [{"rel": "self", "href": "/list"},
                                                          p.if_more({"rel": "next", "href": p.url})]}),
    Shape("FHIR", "entry", "_getpages", "token",
          lambda p: {"id": "b1", "link": [p.if_more({"relation": "next", "url": p.url})]}),
    Shape("Hydra", "hydra:member", "page", "page", lambda p: {"hydra:view": {"hydra:next": p.if_more(p.url)}}),
    Shape("Facebook", "data", "after", "token",
          lambda p: {"paging": {"cursors": {"after": p.end}, "next": p.if_more(p.url)}}),
    Shape("Twilio", "calls", "PageToken", "token", lambda p: {"page": 0, "page_size": 3, "next_page_uri": p.url}),
    Shape("Laravel", "data", "page", "page",
          lambda p: {"current_page": p.here, "last_page": 3, "next_page_url": p.url, "total": 7}),
    Shape("Asana", "data", "offset", "token",
          lambda p: {"next_page": {"offset": p.next, "uri": p.url} if p.more else None}),
    Shape("Spotify", "tracks.items", "offset", "offset", lambda p: {"tracks": {"next": p.url, "total": 7}}),
    Shape("Zendesk export", "tickets", "cursor", "token",
          lambda p: {"after_url": p.url, "after_cursor": p.end, "end_of_stream": not p.more},
          paginate=cursor("after_cursor", "cursor")),
    Shape("DigitalOcean", "droplets", "page", "page", lambda p: {"links": {"pages": {"next": p.if_more(p.url)}}}),
    Shape("ActivityPub", "first.orderedItems", "max_id", "last id", lambda p: {"first": {"next": p.if_more(p.url)}}),
    Shape("OpenStack", "servers", "marker", "token",
          lambda p: {"servers_links": p.if_more([{"rel": "next", "href": p.url}])}),
    # Cursors
    Shape("Airtable", "records", "offset", "token", lambda p: {"offset": p.if_more(p.next)}),
    Shape("Google", "items", "pageToken", "token", lambda p: {"kind": "a#b", "nextPageToken": p.if_more(p.next)}),
    Shape("BigQuery", "rows", "pageToken", "token", lambda p: {"jobComplete": True, "pageToken": p.if_more(p.next)}),
    Shape("Slack", "members", "cursor", "token",
          lambda p: {"ok": True, "response_metadata": {"next_cursor": p.next or ""}}),
    Shape("Notion", "results", "start_cursor", "token", lambda p: {"next_cursor": p.next, "has_more": p.more},
          paginate=cursor("next_cursor", "start_cursor")),
    Shape("HubSpot", "results", "after", "token", lambda p: {"paging": p.if_more({"next": {"after": p.next}})}),
    Shape("HubSpot v1", "contacts", "vidOffset", "last id", lambda p: {"has-more": p.more, "vid-offset": p.end},
          paginate=cursor("vid-offset", "vidOffset")),
    Shape("AWS", "Items", "NextToken", "token", lambda p: {"NextToken": p.if_more(p.next)}, options=POST),
    Shape("AWS IAM", "Users", "Marker", "token", lambda p: {"IsTruncated": p.more, "Marker": p.if_more(p.next)}),
    Shape("AWS Lambda", "Functions", "Marker", "token", lambda p: {"NextMarker": p.next}),
    Shape("API Gateway", "item", "position", "token", lambda p: {"position": p.if_more(p.next)}),
    Shape("DynamoDB", "Items", "ExclusiveStartKey", "object",
          lambda p: {"Count": p.count, "ScannedCount": p.count, "LastEvaluatedKey": p.if_more(p.next)}, options=POST),
    Shape("CouchDB", "docs", "bookmark", "token", lambda p: {"bookmark": p.end}, options=POST),
    Shape("Solr", "response.docs", "cursorMark", "token",
          lambda p: {"response": {"numFound": 7, "start": 0}, "nextCursorMark": p.end}),
    Shape("MediaWiki", "query.allpages", "apcontinue", "token",
          lambda p: {"batchcomplete": "", "continue": p.if_more({"apcontinue": p.next, "continue": "-||"})}),
    Shape("Kubernetes", "items", "continue", "token",
          lambda p: {"metadata": {"resourceVersion": "10245", "continue": p.if_more(p.next)}}),
    Shape("Reddit", "data.children", "after", "token", lambda p: {"data": {"after": p.next, "dist": p.count}}),
    Shape("X", "data", "pagination_token", "token",
          lambda p: {"meta": {"result_count": p.count, "next_token": p.if_more(p.next)}},
          paginate=cursor("meta.next_token", "pagination_token")),
    Shape("Dropbox", "entries", "cursor", "token", lambda p: {"cursor": p.end, "has_more": p.more}, options=POST),
    Shape("Square", "orders", "cursor", "token", lambda p: {"cursor": p.if_more(p.next)}),
    Shape("Relay", "data.users.nodes", "after", "token",
          lambda p: {"data": {"users": {"pageInfo": {"endCursor": p.end, "hasNextPage": p.more}}}}, options=POST),
    Shape("Datadog", "data", "after", "token", lambda p: {"meta": {"page": p.if_more({"after": p.next})}}),
    Shape("Intercom", "data", "starting_after", "token",
          lambda p: {"pages": {"type": "pages", "next": p.if_more({"starting_after": p.next})}}),
    Shape("Datastore", "batch.entityResults", "startCursor", "token",
          lambda p: {"batch": {"endCursor": p.end, "moreResults": "NOT_FINISHED" if p.more else "NO_MORE_RESULTS"}},
          paginate=cursor("batch.endCursor", "startCursor")),
    Shape("Stargate", "data", "pageState", "token", lambda p: {"count": p.count, "pageState": p.if_more(p.next)}),
    Shape("Resource Graph", "data", "$skipToken", "token", lambda p: {"$skipToken": p.if_more(p.next)}),
    Shape("Chargebee", "list", "offset", "token", lambda p: {"next_offset": p.if_more(p.next)}),
    Shape("Backblaze", "files", "startFileName", "token", lambda p: {"nextFileName": p.next},
          paginate=cursor("nextFileName", "startFileName")),
    Shape("openFEC", "results", "last_index", "last id",
          lambda p: {"pagination": {"last_indexes": {"last_index": p.end} if p.count else None}}),
    Shape("Matrix", "chunk", "from", "token", lambda p: {"end": p.if_more(p.next)}, paginate=cursor("end", "from")),
    # Flags and counts
    Shape("Stripe", "data", "starting_after", "last id", lambda p: {"object": "list", "has_more": p.more}),
    Shape("ArcGIS", "features", "resultOffset", "offset",
          lambda p: {"spatialReference": {"wkid": 4326}, "exceededTransferLimit": p.if_more(True)}),
    Shape("Elasticsearch", "hits.hits", "from", "offset",
          lambda p: {"took": 9, "timed_out": False, "hits": {"total": {"value": 7, "relation": "eq"}}},
          paginate={"offset": "from"}, options=POST),
    Shape("Jira", "issues", "startAt", "offset", lambda p: {"startAt": p.start, "maxResults": 3, "total": 7}),
    Shape("SCIM", "Resources", "startIndex", "offset from 1",
          lambda p: {"totalResults": 7, "startIndex": p.here, "itemsPerPage": p.count}),
    Shape("Spring", "content", "page", "page from 0",
          lambda p: {"pageable": {"pageNumber": p.here}, "last": not p.more, "totalElements": 7, "totalPages": 3},
          paginate={"page": "page", "start": 0}),
    Shape("Algolia", "hits", "page", "page from 0", lambda p: {"nbHits": 7, "page": p.here, "nbPages": 3}),
    Shape("Typesense", "hits", "page", "page", lambda p: {"found": 7, "out_of": 9, "page": p.here}),
    Shape("Stack Exchange", "items", "page", "page", lambda p: {"has_more": p.more, "quota_remaining": 299},
          paginate={"page": "page"}),
    Shape("Pipedrive", "data", "start", "offset",
          lambda p: {"additional_data": {"pagination": {"start": p.start, "more_items_in_collection": p.more}}}),
    Shape("PagerDuty", "incidents", "offset", "offset", lambda p: {"offset": p.start, "more": p.more, "total": None}),
    Shape("Zoho", "data", "page", "page", lambda p: {"info": {"page": p.here, "more_records": p.more}}),
    Shape("Cloudflare", "result", "page", "page", lambda p: {"result_info": {"page": p.here, "total_count": 7}}),
    Shape("CKAN", "result.results", "start", "offset", lambda p: {"success": True, "result": {"count": 7}},
          paginate={"offset": "start"}),
    Shape("Opendatasoft", "records", "start", "offset", lambda p: {"nhits": 7, "parameters": {"start": p.start}}),
    Shape("WFS", "features", "startIndex", "offset", lambda p: {"numberMatched": 7, "numberReturned": p.count},
          paginate={"offset": "startIndex"}),
    Shape("GBIF", "results", "offset", "offset", lambda p: {"offset": p.start, "endOfRecords": not p.more}),
    Shape("NOAA", "results", "offset", "offset from 1",
          lambda p: {"metadata": {"resultset": {"offset": p.here, "count": 7, "limit": 3}}}),
    Shape("New York Times", "response.docs", "page", "page from 0", lambda p: {"response": {"meta": {"hits": 7}}},
          paginate={"page": "page", "start": 0}),
    Shape("QuickBooks", "QueryResponse.Invoice", "startPosition", "offset from 1",
          lambda p: {"QueryResponse": {"startPosition": p.here, "maxResults": p.count}}),
    Shape("Custom Search", "items", "startIndex", "offset from 1",
          lambda p: {"queries": {"nextPage": p.if_more([{"count": 3, "startIndex": p.next}])}}),
    # Headers
    Shape("Cosmos DB", "Documents", "x-ms-continuation", "token", lambda p: {"_count": p.count},
          lambda p: {"x-ms-continuation": p.next}),
    Shape("Oracle Cloud", None, "page", "token", headers=lambda p: {"opc-next-page": p.next}),
    Shape("Salesforce Bulk", None, "locator", "token", headers=lambda p: {"Sforce-Locator": p.next or "null"},
          paginate=cursor("header:Sforce-Locator", "locator")),
    Shape("Heroku", None, "range", "token", headers=lambda p: {"Next-Range": p.next},
          paginate=cursor("header:Next-Range", "header:Range")),
    Shape("Coinbase Exchange", None, "after", "token", headers=lambda p: {"CB-AFTER": p.end if p.count else None},
          paginate=cursor("header:CB-AFTER", "after")),
    Shape("GitLab", None, "page", "page", headers=lambda p: {"X-Page": p.here, "X-Next-Page": p.next or ""}),
    Shape("WordPress", None, "page", "page", headers=lambda p: {"X-WP-Total": 7, "X-WP-TotalPages": 3}),
    Shape("Oracle total", None, "offset", "offset", headers=lambda p: {"opc-total-items": 7}),
    Shape("PostgREST", None, "offset", "offset",
          headers=lambda p: {"Content-Range": f"{p.start}-{p.start + p.count - 1}/*"}),
    # Nothing but the request, or names that no list of names would have
    Shape("Socrata", None, "$offset", "offset", paginate={"offset": "$offset"}, options={"params": {"$limit": 3}}),
    Shape("a size in the body", "data", "offset", "offset", options={"body": {"size": 3}}),
    Shape("an unknown total", "daten", "offset", "offset", lambda p: {"gesamt": 7}),
    Shape("an unknown flag", "datos", "offset", "offset", lambda p: {"hayMas": p.more}),
    Shape("an unknown token", "dados", "proximo", "token", lambda p: {"proximo": p.next}),
    Shape("an unknown link", "liste", "o", "offset", lambda p: {"suivant": p.url}),
    Shape("a list as cursor", "data", "search_after", "list", lambda p: {"search_after": p.next}, options=POST),
    Shape("a flag as a number", "data", "offset", "offset", lambda p: {"hasMore": int(p.more)}),
    Shape("a total named after the records", "calls", "offset", "offset", lambda p: {"total_calls": 7}),
    Shape("a cursor among others", "data", "sync_cursor", "token", lambda p: {"sync_cursor": p.next}),
    Shape("a warning", "data", "offset", "offset", lambda p: {"warnings": [p.if_more("The result was truncated.")]}),
    Shape("two flags", "data", "offset", "offset", lambda p: {"hasMore": p.more, "truncated": False}),
    Shape("a finished query", "data", "at", "token", lambda p: {"done": True, "next": p.url}),
]

# Replies that are whole, as (records, what lies beside the 3 records, headers).
WHOLE = {
    "bare list": (None, {}, {
        "ETag": 'W/"a1"', "CF-Ray": "8a1b2c3d4e-AMS", "X-Request-Id": "4f9c", "X-RateLimit-Remaining": 4999,
        "X-RateLimit-Limit": 5000, "X-Nextjs-Cache": "HIT", "X-Cache-Hits": 12, "Age": 812, "X-CSRF-Token": "a9=",
        "Access-Control-Expose-Headers": "X-Next-Page, X-Total-Count", "X-Envoy-Upstream-Service-Time": 41,
        "Link": '</style.css>; rel=preload', "Accept-Ranges": "bytes", "X-Content-Type-Options": "nosniff",
        "X-Page-Speed": "1.13", "Set-Cookie": "next=1", "Retry-After": 5, "Keep-Alive": "timeout=5, max=100",
    }),
    "envelope": ("data", {"status": "success", "code": 200, "ok": True, "message": "Found 3 records.",
                          "request_id": "a1b2", "api_version": "2024-06-20", "took": 31, "errors": []}, {}),
    "USGS": ("features", {"type": "FeatureCollection", "bbox": [1, 2, 30, 40], "metadata": {
        "generated": 1767225600000, "url": "/list",  "status": 200, "api": "1.14.1", "count": 3}}, {}),
    "ArcGIS": ("features", {"objectIdFieldName": "OBJECTID", "uniqueIdField": {"name": "A", "isSystemMaintained": True},
                            "spatialReference": {"wkid": 102100, "latestWkid": 3857}, "hasZ": False,
                            "fields": [{"name": "A", "length": 50}]}, {}),
    "Open Notify": ("people", {"message": "success", "number": 3}, {}),
    "OpenWeather": ("list", {"cod": "200", "cnt": 3, "city": {"id": 316, "name": "Zocca", "population": 4593}}, {}),
    "Open-Meteo": ("hourly", {"latitude": 52, "generationtime_ms": 0.4, "utc_offset_seconds": 3600,
                              "timezone": "GMT+1", "elevation": 38, "hourly_units": {"time": "iso8601"}}, {}),
    "exchange rates": ("rates", {"result": "success", "base_code": "EUR", "time_next_update_unix": 1767225600,
                                 "documentation": "https://example.com/docs?v=6", "start_date": "2026-01-01"}, {}),
    "Elasticsearch": ("hits.hits", {"took": 9, "timed_out": False, "_shards": {"total": 5, "successful": 5},
                                    "hits": {"total": {"value": 3, "relation": "eq"}, "max_score": 1.0}}, {}),
    "OData": ("value", {"@odata.context": "/$metadata#a", "@odata.deltaLink": "/list?$deltatoken=a1"}, {}),
    "Google Calendar": ("items", {"kind": "calendar#events", "etag": '"p33"', "nextSyncToken": "CPj9="}, {}),
    "Kubernetes": ("items", {"apiVersion": "v1", "metadata": {"resourceVersion": "10245", "continue": ""}}, {}),
    "Stack Exchange": ("items", {"has_more": False, "quota_max": 300, "quota_remaining": 299}, {}),
    "Relay": ("nodes", {"pageInfo": {"endCursor": "Y3Vy", "hasNextPage": False}}, {}),
    "Jira": ("issues", {"startAt": 0, "maxResults": 50, "total": 3}, {}),
    "SCIM": ("Resources", {"totalResults": 3, "startIndex": 1, "itemsPerPage": 3}, {}),
    "one page of one": ("data", {"page": 1, "per_page": 3, "total_pages": 1}, {}),
    "a short page": ("data", {"offset": 0, "limit": 100}, {}),
    "OGC API": ("features", {"numberMatched": 3, "links": [{"rel": "self", "href": "/list?f=json"}]}, {}),
    "JSON-RPC": ("result", {"jsonrpc": "2.0", "id": 83}, {}),
    "an order's lines": ("lines", {"id": 7, "customer": 5512, "paid": True, "reference": "A-17"}, {}),
    "side-loaded records": ("data", {"included": [{"id": 99, "next": "x"}]}, {}),
    "PostgREST": (None, {}, {"Content-Range": "0-2/3"}),
}
# fmt: on
