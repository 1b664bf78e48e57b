"""Say what the demo built, what it found, and what to open."""

import fstore

with fstore.connect(".") as store:
    version = store.version("flight_delays")
    [(flights,)] = store.sql("SELECT count(*) FROM fe_stored(flight_delays)").fetchall()
    views, leaks = store.views(), sum(map(len, store.audit().values()))
    drifted = store.sql("""
        SELECT feature, arg_max(period, psi) FROM fe_snapshots()
        WHERE view = 'flight_delays' AND stage = 'input' AND status = 'drifted' AND period IS NOT NULL
        GROUP BY feature ORDER BY max(psi) DESC""").fetchall()

worst = ", ".join(f"{feature} in {month}" for feature, month in drifted[:3])
print(f"""
Built: {len(views)} views, from sql/. {version.ref} has {len(version.features)} features for {flights:,} flights.
Found: {len(drifted)} inputs that drift in some month, most of all {worst}. The audit found {leaks} leaks.
Open:  data/report.html, or run .venv/bin/fstore serve and go to http://localhost:8000/""")
