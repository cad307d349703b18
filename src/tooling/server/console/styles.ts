// The console's stylesheet: the report's, and what forms and lists add to it.
import { STYLES } from "../../insight/report/styles.js";
import { KEY_STYLES } from "./keys.js";
import { LINEAGE_STYLES } from "./lineage.js";

const FRAME = `
body{max-width:none;padding:0}#page{max-width:1240px;margin:0 auto;padding:28px 24px 56px}
.bar{position:static;align-items:center;gap:8px 20px;padding:0 max(24px,50% - 596px);min-height:54px;overflow:visible;flex-wrap:wrap;
background:var(--card);border-bottom:1px solid var(--line);font-size:14px}
.bar a:hover{text-decoration:none}.bar .logo{display:flex;align-items:center;gap:8px;font-weight:700;font-size:16px;color:var(--ink)}
.tabs{display:flex;gap:4px;margin-right:auto}.tabs a{padding:16px 12px 14px;border-bottom:2px solid transparent;font-weight:500}
.tabs [aria-current]{color:var(--ink);border-color:var(--blue)}
.who{color:var(--ink);max-width:40vw;overflow:hidden;text-overflow:ellipsis}.who small{margin-left:4px}#connection{color:var(--amber)}
.skip{position:absolute;top:-60px;padding:8px 12px;background:var(--card);z-index:5}.skip:focus{top:8px}
.sheet{gap:16px}.narrow{max-width:760px;margin:0 auto}.sheet h1{font-size:24px;line-height:1.3;unicode-bidi:isolate}
.heading{display:flex;flex-wrap:wrap;justify-content:space-between;align-items:flex-end;gap:12px}.heading>div{min-width:0}
.heading .facts{margin:6px 0 0;gap:4px 14px}.up{display:inline-block;margin-bottom:6px;color:var(--soft);font-size:13px}.up::before{content:"← "/""}
.onward{margin-left:auto;color:var(--soft);font-size:13px}.onward::after{content:" →"/""}
.up:hover,.link:hover{color:var(--blue);text-decoration:underline}.sheet section{padding:18px 20px}
.row{display:flex;flex-wrap:wrap;align-items:center;gap:8px}.pager{justify-content:flex-end}
.empty{padding:56px 20px;text-align:center;background:var(--card);border:1px dashed var(--line);border-radius:12px}
.empty h2{margin-bottom:4px}.empty p{color:var(--soft)}.empty a,.values a,.effects a,.notice li a,p.notice a{color:var(--blue);text-decoration:underline}
.sheet .notice ul{margin:4px 0 0 18px}.declared{--tone:var(--edge)}.prose{white-space:pre-wrap;margin-bottom:14px}
@media (max-width:860px){#page{padding:18px 12px 40px}.bar{padding:0 12px;gap:0 12px}.sheet section{padding:14px}.sheet h1{font-size:20px}}
@media (max-width:560px){.bar .logo{margin-right:auto;min-height:48px}.tabs{order:1;width:100%}.tabs a{flex:1;padding:10px 0;text-align:center}}
`;

const FORMS = `
button,.button,::file-selector-button{display:inline-block;padding:7px 14px;border:1px solid var(--edge);border-radius:8px;background:var(--card);
color:var(--ink);font:inherit;font-weight:600;line-height:20px;cursor:pointer;text-align:center}
button:hover,.button:hover{background:var(--well)}.small{padding:3px 10px;font-size:12.5px;font-weight:500;white-space:nowrap}
.primary,.primary:hover{background:var(--blue);border-color:var(--blue);color:var(--card)}.primary:hover{filter:brightness(1.1)}
.danger{color:var(--red);border-color:var(--red)}form[aria-busy] button{cursor:progress}
.busy::before{content:"";display:inline-block;width:12px;height:12px;margin-right:8px;vertical-align:-1px;border:2px solid;
border-right-color:transparent;border-radius:50%;animation:spin .7s linear infinite}@keyframes spin{to{rotate:1turn}}
@media (prefers-reduced-motion:reduce){.busy::before{animation:none}}
input,select,textarea{width:100%;padding:7px 10px;border:1px solid var(--edge);border-radius:8px;background:var(--card);color:inherit;font:inherit}
textarea{display:block;field-sizing:content;max-height:340px;resize:vertical}textarea.json{font:12.5px/1.5 var(--mono);min-height:90px}
input.number,[type=date],[type=time]{width:190px}[type=file]{width:auto;max-width:100%;padding:0;border:0;border-radius:0}
::file-selector-button{margin-right:10px}[type=radio],[type=checkbox]{width:16px;height:16px;margin:0;flex:none;accent-color:var(--blue)}
.field{min-width:0;margin:0 0 16px;padding:0;border:0}.field>label,legend{display:block;padding:0;margin-bottom:4px;font-weight:600}
.field.object{padding:10px 14px 0;border:1px solid var(--line);border-radius:10px}.object>legend{padding:0 6px;margin:0 0 0 -6px}
.field.list>.items{margin-bottom:8px}.items{list-style:none}.items>li{display:flex;align-items:flex-start;gap:8px}
.items>li>.field{flex:1;margin-bottom:8px}.items>li>button{margin-top:28px}.items>li>.field>label{font-weight:400;color:var(--soft)}
.hint,.fault,.attached{margin-bottom:6px;font-size:13px;color:var(--soft)}.fault{color:var(--red);font-weight:600}
.field.wrong{padding-left:12px;box-shadow:inset 3px 0 var(--red)}.field [aria-invalid]{border-color:var(--red)}form>.notice{margin-bottom:16px}
.choices+.hint{margin-top:4px}.choices{display:flex;flex-wrap:wrap;gap:8px}
.choices label{display:flex;align-items:center;gap:8px;padding:7px 14px 7px 12px;border:1px solid var(--line);border-radius:8px;cursor:pointer}
.choices label:has(:checked){border-color:var(--blue);background:color-mix(in srgb,var(--blue) 8%,var(--card))}
.masking{margin:12px 0 0}.changed{display:none;color:var(--amber);font-weight:600}form>.changed{margin-bottom:12px}section:has(#edit-form[data-changed]) .changed{display:block}
.other{margin-top:16px}form>.hint{margin:-8px 0 12px}.other+.other{margin-top:0}.other summary{font-weight:600;padding:12px 0}.other:last-child{margin-bottom:-10px}
.claims{list-style:none;display:grid;grid-template-columns:repeat(auto-fit,minmax(min(220px,100%),1fr));gap:10px}
.claims>li{display:grid;gap:8px;align-content:space-between;padding:12px;border:1px solid var(--line);border-radius:10px}
.filters{display:grid;grid-template-columns:2fr 1fr 1fr auto;align-items:end;gap:10px}.filters label{font-size:12px;color:var(--soft)}
.filters input,.filters select{height:36px;color:var(--ink);font-size:14px}
.finer{margin-top:8px;border:0}.finer summary{padding:4px 0;font-size:13px;color:var(--soft)}.finer .filters{grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}
.finer .filters>*{grid-column:auto}.labels{display:flex;flex-wrap:wrap;gap:4px;margin-top:4px}.labels .tag{padding:3px 8px;font-weight:400;overflow-wrap:anywhere}a.tag:hover{border-color:var(--blue)}
.table a.failed{padding:4px 0 4px 16px;font-weight:700;text-decoration:underline}
@media (max-width:560px){.filters{grid-template-columns:1fr 1fr}.filters>:first-child,.filters>button{grid-column:1/-1}
input,select,textarea,.filters input,.filters select{font-size:16px}.items>li{display:block;margin-bottom:12px}.items>li>button{margin:0}}
`;

const LISTS = `
.sheet .flush{padding:0;overflow:hidden}.flush .scroll{max-height:none}.inbox{list-style:none}.inbox li+li{border-top:1px solid var(--line)}
.inbox a{display:flex;align-items:center;justify-content:space-between;gap:6px 20px;padding:14px 20px;outline-offset:-3px}
.inbox a:hover,.table tbody tr:hover{background:var(--well)}.inbox strong{display:block;font-size:15px;font-weight:600;unicode-bidi:isolate}
.inbox .facts{margin:4px 0 0;gap:2px 14px;font-size:13px}.inbox .badge{white-space:nowrap}.glance{color:var(--soft);font-size:13px;margin-top:2px}
.flush:has(>.inbox:empty){display:none}.gone strong{text-decoration:line-through;color:var(--soft)}.filters.queue{grid-template-columns:1fr 1fr auto;max-width:560px}
.filters.queue>*{grid-column:auto}.place{position:static;display:grid;gap:12px;margin-bottom:8px;padding:0;border:0;background:none;color:var(--soft);font-size:13px;overflow:visible;white-space:normal}
.place .row{gap:4px 16px}.place .up{margin:0}.place .notice{color:var(--ink);font-size:14px}
.tag{padding:0 8px;border:1px solid var(--line);border-radius:6px;font-size:12px;color:var(--ink)}
.table{width:100%;font-variant-numeric:tabular-nums}.table th,.table td{padding:8px 16px 8px 0;vertical-align:baseline;overflow-wrap:normal}
.table thead th{font-size:12px;font-weight:600;color:var(--soft);white-space:nowrap}.table tbody tr>*{border-top:1px solid var(--line)}
.flush .table tr>*{padding:10px 16px}.table .figure{text-align:right;white-space:nowrap}.table time,.table .badge{white-space:nowrap}
.table .link{font-weight:600;color:var(--blue);overflow-wrap:anywhere}.table .failed{color:var(--tone)}
.cards{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr));gap:14px}
.cards section{display:grid;gap:12px;align-content:space-between}.cards h2{margin:0}.counts{display:flex;flex-wrap:wrap;gap:6px}
.sheet #steps .scroll,.sheet #fields .scroll{max-height:none}.sheet .about{margin-bottom:14px}
.values{display:block}.values>div{display:grid;grid-template-columns:minmax(0,1fr) minmax(0,3fr);gap:2px 16px;padding:8px 0}
.values>div+div{border-top:1px solid var(--line)}.values>div:first-child{padding-top:0}.values>div:last-child{padding-bottom:0}
.values dt{font:inherit;min-width:0}.values dd{margin:0}.values>div:has(>dd>:is(.chat,.scroll,.values)){display:block}
dd>.values{margin-top:6px;padding-left:14px;border-left:2px solid var(--line)}
.values img{display:block;max-width:100%;max-height:420px;margin-bottom:4px;border:1px solid var(--line);border-radius:8px}
.entries{padding-left:18px}.entries>li+li{margin-top:4px}.entries>li:has(>.values){margin-bottom:14px}
.chat{list-style:none;display:flex;flex-direction:column;gap:10px;margin-top:8px}.chat li{max-width:82%;align-self:flex-start}
.chat p{padding:8px 14px;border-radius:4px 16px 16px;background:var(--well);border:1px solid var(--line)}.chat small{display:block;margin:0 4px 2px}
#messages{margin:0 0 16px}#messages .row{margin-top:6px}#say textarea{margin-bottom:8px}#stop[hidden]{display:none}
.chat .user{align-self:flex-end}.chat .user small{text-align:right}
.chat .user p{border-radius:16px 4px 16px 16px;background:var(--blue);border-color:var(--blue);color:var(--card)}
@media (max-width:560px){.inbox a{display:block;padding:12px 14px}.inbox .badge{margin-top:6px}.wide{display:none}
.flush .table tr>*{padding:10px 8px}.values>div{display:block}.chat li{max-width:92%}}
`;

export const CONSOLE_STYLES: string = [STYLES, FRAME, FORMS, LISTS, KEY_STYLES, LINEAGE_STYLES].join("");
