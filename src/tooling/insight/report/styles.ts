// The page's one stylesheet. Its policy forbids any other, and style attributes too.
const THEME = `
:root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--well:#f4f5f8;--line:#dfe2e8;--ink:#1a1f2b;--soft:#5a6375;
--edge:#7b8496;--blue:#2456c9;--green:#14713d;--red:#bd2130;--amber:#8a5700;--violet:#6b3fc4;--stored:#d3d9e4;
--mono:ui-monospace,SFMono-Regular,Menlo,Consolas,"Liberation Mono",monospace}
@media (prefers-color-scheme:dark){:root{--page:#0e1117;--card:#171b24;--well:#1f2430;--line:#2d3443;--ink:#e5e8ef;
--soft:#9ca6b8;--edge:#7d879b;--blue:#86aeff;--green:#62d08f;--red:#ff8b93;--amber:#efbb58;--violet:#bfa2ff;--stored:#394256}}
.completed,.written{--tone:var(--green)}.failed,.dropped{--tone:var(--red)}.waiting,.tolerated{--tone:var(--amber)}
.running,.read,.reference{--tone:var(--blue)}.reused,.undone,.rolled_back{--tone:var(--violet)}
.stopped,.cancelled,.queued,.pending,.skipped,.withheld{--tone:var(--soft)}
`;

const PAGE = `
*{box-sizing:border-box}
body{margin:0 auto;max-width:1240px;padding:28px 24px 48px;background:var(--page);color:var(--ink);overflow-wrap:anywhere;
font:14px/1.5 system-ui,-apple-system,"Segoe UI",Roboto,"Liberation Sans",sans-serif}
h1,h2,h3,p,ul,ol,dl,dd,pre{margin:0;padding:0}
h1{font-size:30px;line-height:1.2;letter-spacing:-.02em;margin-right:6px}
h2{font-size:16px;margin-bottom:10px}
h3,.brand{font-size:11px;font-weight:600;letter-spacing:.07em;text-transform:uppercase;color:var(--soft)}
h3{margin:8px 0 6px}
a{color:inherit;text-decoration:none}a.name:hover,nav a:hover,.same{color:var(--blue);text-decoration:underline}
:focus-visible{outline:2px solid var(--blue);outline-offset:2px}
small{font-size:12px;font-weight:400;color:var(--soft)}
code,pre,dt,.name{font-family:var(--mono);font-size:12.5px}
.name,.words,code{unicode-bidi:isolate}.words{white-space:pre-wrap}
[id]{scroll-margin-top:100px}section[id]{scroll-margin-top:52px}
.title,.facts,.legend{display:flex;flex-wrap:wrap;align-items:center;gap:6px 10px}
.title .badge{font-size:13px;padding:3px 12px}
.facts{color:var(--soft);gap:2px 20px;margin:6px 0 16px}.facts code{color:var(--ink)}
.figures{display:grid;grid-template-columns:repeat(6,1fr);gap:1px;background:var(--line);overflow:hidden}
.figures a{background:var(--card);padding:10px 16px}.figures a>*{display:block}.figures strong{font-size:20px;color:var(--tone)}
.figures,section{border:1px solid var(--line);border-radius:12px}
nav{position:sticky;top:0;z-index:3;display:flex;gap:20px;padding:12px 2px;overflow-x:auto;white-space:nowrap;
background:var(--page);color:var(--soft);font-size:13px}
main,.stack,.pair{display:grid;grid-template-columns:minmax(0,1fr);gap:14px}
.pair{grid-template-columns:repeat(2,minmax(0,1fr))}
section{background:var(--card);padding:16px 18px}
.about,.none,.cut{color:var(--soft);font-size:13px}.about{margin:-8px 0 8px}.cut{margin-top:4px}
.legend{margin-top:10px;font-size:12px;color:var(--soft)}
.badge{display:inline-block;padding:0 8px;border-radius:12px;font:600 12px/20px system-ui,sans-serif;color:var(--tone);
background:color-mix(in srgb,var(--tone) 11%,var(--card))}
.notice,.list>.notice{border:1px solid var(--line);border-left:4px solid var(--tone);border-radius:8px;padding:10px 14px;background:var(--card)}
.notice>p,.notice>dl,#audit dl,.list dl{margin-top:6px}.list>.notice{margin-top:8px}
.scroll{overflow:auto;max-height:540px}#flow .scroll{max-height:1100px}#fields .scroll{max-height:880px}
@media (max-width:860px){body{padding:18px 12px}section{padding:14px 12px}.pair{grid-template-columns:minmax(0,1fr)}
.figures{grid-template-columns:repeat(3,1fr)}.figures a{padding:8px 10px}h1{font-size:24px}}
@media print{nav{display:none}.scroll,pre{max-height:none!important}}
`;

const CHARTS = `
.picture{display:block;margin:auto;font:12px var(--mono)}.fits{max-width:100%;height:auto}
.picture text{fill:var(--ink)}.picture .detail,.picture .case{font-size:10px;fill:var(--soft)}
.picture .mark{fill:var(--tone);font:700 13px system-ui,sans-serif;text-anchor:middle}
.picture .case{text-anchor:middle;font-size:10.5px}.picture .taken{fill:var(--ink);font-weight:700}
.node rect{fill:color-mix(in srgb,var(--tone) 9%,var(--card));stroke:var(--tone)}a:hover .node rect{stroke-width:2}
.node.pending rect,.node.skipped rect{fill:var(--card);stroke:var(--edge);stroke-dasharray:3 3}
.node.pending text,.node.skipped text{fill:var(--soft)}
.edge{fill:none;stroke:var(--edge);stroke-width:1.4}.edge.idle{stroke-width:1;stroke-dasharray:2 3}
.frame{fill:var(--ink);fill-opacity:.03;stroke:var(--line)}
table{border-collapse:separate;border-spacing:0}th{font-weight:400;text-align:left}
.bars{width:100%;font-size:12px;font-variant-numeric:tabular-nums}
.bars th{width:1%;padding:3px 12px 3px 0;white-space:nowrap}.bars th b{display:inline-block;width:18px;color:var(--tone)}
.bars .name{display:inline-block;width:max-content;max-width:min(250px,34vw);white-space:normal;vertical-align:top}
.bars th small{display:block;padding-left:18px}
.bars td{width:1%;padding-left:10px;text-align:right;white-space:nowrap;color:var(--soft)}.bars strong{color:var(--ink)}
.bars th+td{width:auto;padding:0;text-align:left}.bars svg{display:block;width:100%;height:14px}
.bars tbody tr:hover,.grid tbody tr:hover>*{background:var(--well)}.pause th{color:var(--soft);font-style:italic;padding-left:18px}
.span{fill:var(--tone)}.attempt{fill:var(--red)}rect.idle{fill:none;stroke:var(--edge);stroke-dasharray:2 2}
.stored{fill:var(--stored);background:var(--stored)}.passed{fill:var(--blue);background:var(--blue)}
.outline{display:block;width:100%;height:90px;margin-bottom:10px;background:none;border-bottom:1px solid var(--line)}
.key{display:inline-block;width:12px;height:6px;margin-right:4px;border-radius:2px;vertical-align:middle}.key.stored{height:12px;margin-left:6px}
.grid{font:12px var(--mono);width:100%}.grid th,.grid td{border-bottom:1px solid var(--line);padding:3px 0;background:var(--card)}
i.reference{font-family:system-ui,sans-serif!important}
.grid td{text-align:center;white-space:nowrap}
.grid thead>tr>*{position:sticky;top:0;z-index:1;vertical-align:bottom;min-width:30px}
.grid thead div{writing-mode:vertical-rl;transform:rotate(180deg);margin:0 auto 4px;max-height:210px;width:max-content}
.grid thead td{left:0;z-index:2!important}.control{color:var(--soft);font-style:italic}
.grid tbody th{position:sticky;left:0;width:260px;min-width:150px;padding-right:10px}.grid small{font-size:10.5px;white-space:nowrap}
.grid i,.signs i{display:inline-block;min-width:18px;border-radius:4px;font:700 11px/18px var(--mono);text-align:center;color:var(--tone)}
i.written{background:var(--tone);color:var(--card)!important}i.read,i.reference{box-shadow:inset 0 0 0 1.5px var(--tone)}
i.dropped{font-size:16px!important;min-width:13px!important;vertical-align:-1px}
i.withheld{color:transparent!important;background:radial-gradient(circle,var(--edge) 1px,transparent 1.4px) 0 50%/6px 6px repeat-x}
.grid i.withheld{display:block}.signs{margin:0 0 8px;gap:4px 16px}
`;

const DETAILS = `
details{border-top:1px solid var(--line)}details[open]{padding-bottom:12px}summary{padding:8px 0;cursor:pointer}
summary::marker{color:var(--soft)}.step>summary .name{font-weight:700;font-size:13px}
.sides{display:grid;grid-template-columns:repeat(2,minmax(0,1fr));gap:4px 24px}.sides>div>h3{margin-top:0}
dl{display:grid;grid-template-columns:fit-content(42%) minmax(0,1fr);gap:4px 12px;align-items:baseline}
dt{color:var(--soft);min-width:110px}dt>small{display:block;font:italic 11.5px system-ui,sans-serif}dt .name{color:var(--ink)}
pre{padding:3px 8px;border-radius:6px;background:var(--well);white-space:pre-wrap;max-height:260px;overflow:auto}
pre:target{outline:2px solid var(--blue)}.same{font-size:12.5px}
.talk{list-style:none;display:grid;gap:8px}.talk>li{max-width:min(760px,88%);padding:6px 12px;border-radius:10px}
.talk>.agent{justify-self:start;border:1px solid var(--line)}.talk>.user{justify-self:end;background:var(--well)}
.call{margin:4px 0;padding-left:10px;border-left:2px solid var(--line)}
.masked{font:12.5px var(--mono);padding:2px 8px;border:1px dashed var(--edge);border-radius:6px;color:var(--soft)}
.list,.notes,.events{list-style:none}.list>li+li:not(.notice){border-top:1px solid var(--line);margin-top:10px;padding-top:10px}
.notes li{margin-top:6px;font-size:13px}.why{font-size:13px}
.events li{margin-top:10px;padding-left:12px;border-left:2px solid var(--line)}.events dl{margin-top:4px}
@media (max-width:860px){.sides{grid-template-columns:minmax(0,1fr);gap:12px}}
@media (max-width:520px){dl{grid-template-columns:minmax(0,1fr);gap:2px}dd{margin-bottom:4px}.bars .name{font-size:11.5px}
.bars thead th+td{white-space:normal}}
`;

export const STYLES: string = [THEME, PAGE, CHARTS, DETAILS].join("");
